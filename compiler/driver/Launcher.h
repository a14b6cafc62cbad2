// The host's side of the device: the builtins of the class `Driver`.
#pragma once

#include "driver/Toolchain.h"
#include "driver/Variants.h"
#include "eval/Interpreter.h"
#include "infer/Inference.h"
#include "target/Kernel.h"

#include <future>
#include <map>

namespace krn {

enum class DeviceChoice : uint8_t { Auto, Gpu, Cpu };

struct DeviceOptions {
  DeviceChoice choice = DeviceChoice::Auto;
  bool sanitize = false;
  bool specialize = true; ///< Large launches on a GPU get code compiled for their facts.
};

/// The options that `@cuda` was given, from the `NamedTuple` of them. Gives an error's text in `problem`.
KernelOptions kernelOptions(const Value &options, std::string &problem);

class Launcher {
public:
  Launcher(Inference &inference, const DeviceOptions &options) : inference(inference), options(options) {}

  /// Starts the GPU on another thread.
  void warmUp();
  Value call(Builtin builtin, Values arguments);
  /// Waits for all work, if there has been any. Gives false, with an exception pending, if a kernel has failed.
  bool finish();
  /// Unloads the kernels that a definition has outdated, unless the program holds them. Call it after `finish`.
  void reclaim();

private:
  struct Kernel : ResourcePayload {
    Pinned root;
    const Type *function = nullptr, *arguments = nullptr;
    Value optionValues;
    KernelOptions options;
    LoadedKernel general;
    std::optional<Variants> variants;
    std::optional<LaunchShape> lastShape; ///< Known to be possible.
    int64_t maxThreads = 0, staticShared = 0;
  };
  struct Launch {
    const SiteTable *sites;
    Location location;
  };
  struct Activity {
    std::string name;
    const Kernel *kernel;
    LaunchShape shape;
    Event start, end;
  };
  struct OwnedStream;
  struct Buffer;
  struct EventResource;
  struct StreamResource;

  // Launcher.cpp
  Device &device() { return opened ? *opened : open(); }
  Device &open();
  Value callDevice(Builtin builtin, Values arguments);
  Value callMemory(Builtin builtin, Values arguments);
  Value allocate(int64_t bytes);
  Value handleOf(ResourcePayload &resource);
  Stream stream() const;
  Value wait(std::optional<Stream> only);
  /// Throws a `CuError`.
  static Value raise(DiagnosticKind kind, const std::string &message);

  // Kernels.cpp
  static Kernel &kernelOf(const Value &handle) { return *static_cast<Kernel *>(handle.as<ResourcePayload *>()); }
  int capability();
  Value findKernel(Values arguments);
  Value compileKernel(Location site, const Value &function, const Value &arguments, const Value &optionValues);
  CompiledKernels compile(const KernelRequest &request);
  void load(CompiledKernels &compiled, LoadedKernel &loaded);

  // Launch.cpp
  LoadedKernel &codeFor(Kernel &kernel, LaunchShape &shape, std::span<void *const> parameters);
  Value launch(Values arguments);
  std::string shapeProblem(const Kernel &kernel, const LaunchShape &shape);

  // Faults.cpp
  /// Gives `nothing`, or an empty value with the fault of a finished kernel pending.
  Value checkFaults();
  Value raiseFault(const FaultRecord &fault);
  Diagnostics describeFindings(const std::vector<Finding> &findings, const Launch &launch) const;

  // Inspection.cpp
  Value reflect(Symbol form);
  std::string typedListing(const Specialization &root) const;
  void inspect(const Kernel &kernel);
  Value profile(bool start);
  /// Does `action`, timing it on the device if a profile is being taken.
  void timed(std::string_view name, const Kernel *kernel, const LaunchShape &shape, llvm::function_ref<void()> action);

  Inference &inference;
  DeviceOptions options;
  std::future<std::unique_ptr<Device>> starting;
  std::string absence;
  std::unique_ptr<Device> opened;
  DeviceStatus *status = nullptr;
  int ordinal = 0;
  std::array<int64_t, 3> maxBlock{}, maxGrid{};
  int64_t maxThreads = 0, maxShared = 0;

  std::shared_ptr<OwnedStream> selected;
  std::map<Stream, std::weak_ptr<OwnedStream>> streams;
  AllocationCount allocations;
  llvm::DenseMap<std::pair<const Type *, const Type *>, llvm::SmallVector<Value, 1>> kernels; ///< By their types.
  std::vector<Value> outdated;
  std::vector<Launch> launches;
  int64_t pendingLaunches = 0;
  uint64_t randomKey = 0;

  Symbol reflecting; ///< The form in which each kernel is being listed, if any.
  std::string reflection;
  std::vector<const Kernel *> reflected;
  std::optional<std::vector<Activity>> activities;
};

} // namespace krn
