// The one interface behind which the GPU and the CPU device stand.
#pragma once

#include "runtime/KernelAbi.h"

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace krn {

/// Any call on a `Device` may throw this.
struct DeviceError : std::runtime_error {
  explicit DeviceError(const std::string &message, bool outOfMemory = false)
      : std::runtime_error(message), outOfMemory(outOfMemory) {}
  bool outOfMemory;
};

using Address = uint64_t;
using Stream = uint64_t;
using Event = uint64_t;
using KernelHandle = uint64_t;

struct LaunchShape {
  std::array<int64_t, 3> grid, block;
  int64_t sharedBytes;

  bool operator==(const LaunchShape &) const = default;
  int64_t threads() const { return block[0] * block[1] * block[2]; }
};

/// What a device loads: `ptx` or `cubin` for a GPU, `code` for the CPU device.
struct KernelImage {
  std::string name;
  std::string ptx;
  std::string cubin; ///< From `Device::link`, if it launches kernels.
  std::shared_ptr<const CpuKernelCode> code;
  bool launchesKernels = false;
  unsigned callDepth = 0; ///< How deep its recursion may go.
  int64_t maxThreads = 0; ///< From its launch bounds, if it has any.
};

/// The numbers are the driver's `CUdevice_attribute`s and `CUfunction_attribute`s.
namespace attribute {
inline constexpr int kMaxThreads = 1, kMaxBlock = 2, kMaxGrid = 5, kMultiprocessors = 16,
                     kMaxThreadsPerMultiprocessor = 39, kMajor = 75, kMinor = 76, kMaxSharedOptIn = 97;
inline constexpr int kKernelMaxThreads = 0, kKernelShared = 1, kKernelLocal = 3, kKernelRegisters = 4;
} // namespace attribute

/// What `--sanitize` found.
struct Finding {
  enum class Kind : uint8_t { Race, DivergentBarrier, DivergentWarp, SkippedBarrier, Uninitialized, OutOfBounds };
  struct Party {
    uint32_t site = 0;
    std::array<int32_t, 3> block{}, thread{};
    AccessKind access = AccessKind::Read;
  };

  Kind kind;
  Party first;
  std::optional<Party> second;
  bool inShared = false;
  uint64_t offset = 0, bytes = 0; ///< Of the access, within its buffer or the block's shared memory.
};

class Device {
public:
  Device() = default;
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device() = default;

  virtual bool isGpu() const = 0;
  virtual std::string name() = 0;
  virtual int count() = 0;
  virtual int attribute(int code) = 0;
  /// Free and total bytes.
  virtual std::pair<uint64_t, uint64_t> memory() = 0;
  /// The newest CUDA that the driver takes, as in 13000.
  virtual int driverVersion() { return 0; }

  virtual Address allocate(uint64_t bytes, Stream stream) = 0;
  /// Takes effect behind the stream's work.
  virtual void free(Address address, Stream stream) = 0;
  virtual void reclaim() {}
  virtual void upload(Address to, const void *from, uint64_t bytes, Stream stream) = 0;
  /// Waits for the stream.
  virtual void download(void *to, Address from, uint64_t bytes, Stream stream) = 0;
  virtual void copy(Address to, Address from, uint64_t bytes, Stream stream) = 0;
  virtual void fill(Address to, uint32_t pattern, unsigned width, uint64_t count, Stream stream) = 0;

  virtual Stream createStream() = 0;
  virtual void destroyStream(Stream) {}
  /// Waits for one stream, or for all.
  virtual void synchronize(std::optional<Stream>) {}
  virtual Event createEvent() = 0;
  virtual void destroyEvent(Event event) = 0;
  virtual void record(Event event, Stream stream) = 0;
  virtual void waitFor(Event) {}
  virtual bool isDone(Event) { return true; }
  virtual double secondsBetween(Event start, Event end) = 0;
  virtual void orderAfter(Stream, Event) {}

  /// A GPU's machine code for PTX that launches kernels. Other PTX is better loaded as it is: code that may be linked
  /// is given its registers with no regard for occupancy.
  virtual std::string link(const KernelImage &) { return ""; }
  /// The file of the driver that does the linking.
  virtual std::string driverPath() { return ""; }
  virtual KernelHandle load(const KernelImage &image) = 0;
  virtual void unload(KernelHandle kernel) = 0;
  virtual int kernelAttribute(KernelHandle kernel, int code) = 0;
  /// The grid and the block that fill the device best.
  virtual std::pair<int, int> bestShape(KernelHandle kernel, int64_t sharedBytes, int64_t maxThreads) = 0;
  virtual int activeBlocks(KernelHandle kernel, int64_t threads, int64_t sharedBytes) = 0;
  /// `parameters` points to each argument and then to a `KernelState`, whose `status` is this device's.
  virtual void launch(KernelHandle kernel, const LaunchShape &shape, std::span<void *> parameters, Stream stream) = 0;
  virtual DeviceStatus *status() = 0;
  /// After waiting: the fault, if there is one. Taking it lets kernels run again.
  virtual std::optional<FaultRecord> takeFault() = 0;
  virtual std::vector<Finding> takeFindings() { return {}; }
};

/// Null if there is no driver or no GPU, with the reason in `absence`. Throws if there is a GPU that does not work.
/// The context is current on the calling thread, and on any that then calls `status`.
std::unique_ptr<Device> openGpu(int ordinal, std::string &absence);
std::unique_ptr<Device> openCpuDevice(bool sanitize);

/// The functions that code compiled for the CPU device calls, by name.
std::vector<std::pair<const char *, void *>> cpuDeviceFunctions();
/// Stops a kernel on the CPU device, until the next `takeFault`. Safe in a signal handler.
void interruptCpuDevice();
/// Takes back an interrupt that found no kernel running.
void resumeCpuDevice();

} // namespace krn
