// Compiling kernels, for either device.
#pragma once

#include "codegen/Site.h"
#include "target/Facts.h"

namespace krn {

/// All that the user can say of how a kernel is compiled.
struct KernelOptions {
  std::string name;
  std::vector<int64_t> maxThreads, exactThreads;
  int64_t blocksPerMultiprocessor = 0;
  int64_t maxRegisters = 0;
  bool fastMath = false;

  bool operator==(const KernelOptions &) const = default;
};

struct KernelRequest {
  const Specialization *root; ///< It must have passed `checkKernel`.
  KernelOptions options;
  const LaunchFacts *facts = nullptr; ///< For PTX only, and not for a kernel that launches kernels.

  bool operator==(const KernelRequest &) const = default;
};

struct CompiledKernels {
  KernelImage image; ///< Named for the first kernel.
  std::vector<std::string> names;
  SiteTable sites;
  uint64_t staticSharedBytes = 0; ///< The most that any one needs.
  bool mergeable = false;         ///< The first is short, and its threads have no way to notice one another.
  bool hasLoops = false;          ///< The first has one, once it is optimised.
  std::string error;              ///< If set, the rest is not.
};

struct PtxOptions {
  int capability = kDefaultCapability;
  bool stopAtLlvm = false; ///< Gives optimised LLVM IR in place of PTX.
  bool standalone = false; ///< For another program, which may pass no `DeviceStatus`.
  enum class Lines : uint8_t { None, Tables, Comments } lines = Lines::None; ///< How it names the user's lines.
};

CompiledKernels compileToPtx(llvm::ArrayRef<KernelRequest> kernels, const PtxOptions &options);
/// The chips that PTX can be made for, as in 90, from the oldest.
std::vector<int> supportedCapabilities();

CompiledKernels compileForCpu(const KernelRequest &kernel, bool sanitize, bool pollsInterrupts);

} // namespace krn
