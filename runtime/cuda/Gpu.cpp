// An NVIDIA GPU, through the driver API. The driver is opened at run time, so one binary serves machines with and
// without.
#include "runtime/Device.h"

#ifdef KRN_HAVE_CUDA

#include "runtime/Toolkit.h"

#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <unordered_map>

namespace krn {
namespace {

// clang-format off
#define KRN_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetCount) \
  X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuCtxSynchronize) \
  X(cuCtxSetLimit) X(cuCtxGetLimit) X(cuDeviceGetDefaultMemPool) X(cuMemPoolSetAttribute) X(cuMemPoolGetAttribute) \
  X(cuMemPoolTrimTo) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemHostAlloc) X(cuMemAllocAsync) X(cuMemFreeAsync) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) X(cuMemsetD16Async) \
  X(cuMemsetD32Async) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) X(cuEventQuery) X(cuModuleLoadDataEx) \
  X(cuModuleUnload) X(cuModuleGetFunction) X(cuLinkCreate) X(cuLinkAddData) X(cuLinkAddFile) X(cuLinkComplete) \
  X(cuLinkDestroy) X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuLaunchKernel) \
  X(cuOccupancyMaxPotentialBlockSize) X(cuOccupancyMaxActiveBlocksPerMultiprocessor)
// clang-format on

constexpr const char *kUpdateDriver = "; install a newer one, for CUDA 12 or later, or use `--device=cpu`";

// cuda.h maps each name to its current version, so the names are expanded before they become text.
#define KRN_TEXT(name) #name
struct Driver {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define KRN_MEMBER(name) decltype(&::name) name = nullptr;
  KRN_DRIVER_FUNCTIONS(KRN_MEMBER)
#undef KRN_MEMBER
  /// The first version, which every driver has.
  CUresult (*eventElapsedTime)(float *, CUevent, CUevent) = nullptr;

  explicit Driver(void *library) {
    auto find = [&](auto &function, const char *name) {
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
      if (!function)
        throw DeviceError(std::string("the NVIDIA driver is too old, as it lacks ") + name + kUpdateDriver);
    };
#define KRN_FIND(name) find(name, KRN_TEXT(name));
    KRN_DRIVER_FUNCTIONS(KRN_FIND)
#undef KRN_FIND
    find(eventElapsedTime, "cuEventElapsedTime");
  }

  void check(CUresult result, const std::string &detail = "") const {
    if (result == CUDA_SUCCESS)
      return;
    const char *name = nullptr, *text = nullptr;
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    bool fatal = result == CUDA_ERROR_ILLEGAL_ADDRESS ||
                 (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
    throw DeviceError(
        std::string(text ? text : "an error in the driver") + " (" + (name ? name : std::to_string(result)) + ")" +
            (detail.empty() ? "" : ": " + detail) +
            (fatal
                 ? "\nThis has killed the CUDA context, so the GPU's data is lost. The usual cause is an access out of "
                   "bounds under `@inbounds`; `krn run --sanitize` finds its line."
                 : ""),
        result == CUDA_ERROR_OUT_OF_MEMORY);
  }
};

/// The options with which the driver compiles PTX, and its log.
struct Assembly {
  std::array<char, 4096> log{};
  std::array<CUjit_option, 3> options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                                      CU_JIT_GENERATE_LINE_INFO};
  std::array<void *, 3> values{log.data(), reinterpret_cast<void *>(log.size()), reinterpret_cast<void *>(1)};

  void check(const Driver &api, CUresult result) const {
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      throw DeviceError(std::string("the NVIDIA driver is too old for this GPU's code") + kUpdateDriver);
    api.check(result, log.data());
  }
};

CUstream streamOf(Stream stream) { return reinterpret_cast<CUstream>(stream); }
CUevent eventOf(Event event) { return reinterpret_cast<CUevent>(event); }

class Gpu final : public Device {
public:
  Gpu(const Driver &driver, int ordinal) : api(driver) {
    check(api.cuDeviceGet(&device, ordinal));
    check(api.cuDevicePrimaryCtxRetain(&context, device));
    check(api.cuCtxSetCurrent(context));
    check(api.cuDeviceGetDefaultMemPool(&pool, device));
    cuuint64_t keepAll = UINT64_MAX;
    check(api.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keepAll));
    check(api.cuMemHostAlloc(&pinned, kPinnedBytes + sizeof(FaultRecord), CU_MEMHOSTALLOC_DEVICEMAP));
    faultRecord = reinterpret_cast<FaultRecord *>(static_cast<char *>(pinned) + kPinnedBytes);
    statusAddress = allocate(sizeof(DeviceStatus), 0);
    clearFault();
  }

  bool isGpu() const override { return true; }
  std::string name() override {
    std::array<char, 256> text{};
    check(api.cuDeviceGetName(text.data(), text.size(), device));
    return text.data();
  }
  int count() override { return query(api.cuDeviceGetCount); }
  int driverVersion() override { return query(api.cuDriverGetVersion); }
  int attribute(int code) override {
    return query(api.cuDeviceGetAttribute, static_cast<CUdevice_attribute>(code), device);
  }

  std::pair<uint64_t, uint64_t> memory() override {
    size_t free = 0, total = 0;
    cuuint64_t reserved = 0, used = 0;
    check(api.cuMemGetInfo(&free, &total));
    check(api.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
    check(api.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used));
    return {free + reserved - used, total};
  }

  Address allocate(uint64_t bytes, Stream stream) override {
    CUdeviceptr address = 0;
    CUresult result = api.cuMemAllocAsync(&address, bytes, streamOf(stream));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      reclaim();
      result = api.cuMemAllocAsync(&address, bytes, streamOf(stream));
    }
    check(result);
    return address;
  }
  void free(Address address, Stream stream) override { check(api.cuMemFreeAsync(address, streamOf(stream))); }
  void reclaim() override {
    check(api.cuCtxSynchronize());
    check(api.cuMemPoolTrimTo(pool, 0));
  }
  void upload(Address to, const void *from, uint64_t bytes, Stream stream) override {
    check(api.cuMemcpyHtoDAsync(to, from, bytes, streamOf(stream)));
  }
  void download(void *to, Address from, uint64_t bytes, Stream stream) override {
    // A small result, such as a sum, arrives sooner in pinned memory.
    void *landing = bytes <= kPinnedBytes ? pinned : to;
    check(api.cuMemcpyDtoHAsync(landing, from, bytes, streamOf(stream)));
    synchronize(stream);
    if (landing != to)
      std::memcpy(to, landing, bytes);
  }
  void copy(Address to, Address from, uint64_t bytes, Stream stream) override {
    if (std::max(to, from) - std::min(to, from) >= bytes)
      return check(api.cuMemcpyDtoDAsync(to, from, bytes, streamOf(stream)));
    Address between = allocate(bytes, stream);
    copy(between, from, bytes, stream);
    copy(to, between, bytes, stream);
    free(between, stream);
  }
  void fill(Address to, uint32_t pattern, unsigned width, uint64_t count, Stream stream) override {
    check(width == 1   ? api.cuMemsetD8Async(to, pattern, count, streamOf(stream))
          : width == 2 ? api.cuMemsetD16Async(to, pattern, count, streamOf(stream))
                       : api.cuMemsetD32Async(to, pattern, count, streamOf(stream)));
  }

  Stream createStream() override { return reinterpret_cast<Stream>(query(api.cuStreamCreate, CU_STREAM_DEFAULT)); }
  void destroyStream(Stream stream) override { check(api.cuStreamDestroy(streamOf(stream))); }
  void synchronize(std::optional<Stream> stream) override {
    check(stream ? api.cuStreamSynchronize(streamOf(*stream)) : api.cuCtxSynchronize());
  }
  Event createEvent() override { return reinterpret_cast<Event>(query(api.cuEventCreate, CU_EVENT_DEFAULT)); }
  void destroyEvent(Event event) override { check(api.cuEventDestroy(eventOf(event))); }
  void record(Event event, Stream stream) override { check(api.cuEventRecord(eventOf(event), streamOf(stream))); }
  void waitFor(Event event) override { check(api.cuEventSynchronize(eventOf(event))); }
  bool isDone(Event event) override {
    CUresult result = api.cuEventQuery(eventOf(event));
    return result != CUDA_ERROR_NOT_READY && (check(result), true);
  }
  double secondsBetween(Event start, Event end) override {
    return query(api.eventElapsedTime, eventOf(start), eventOf(end)) / 1e3;
  }
  void orderAfter(Stream stream, Event event) override {
    check(api.cuStreamWaitEvent(streamOf(stream), eventOf(event), 0));
  }

  std::string link(const KernelImage &image) override {
    Assembly assembly;
    auto checkLogged = [&](CUresult result) { assembly.check(api, result); };
    CUlinkState state = nullptr;
    check(api.cuLinkCreate(assembly.options.size(), assembly.options.data(), assembly.values.data(), &state));
    std::unique_ptr<CUlinkState_st, decltype(api.cuLinkDestroy)> owner(state, api.cuLinkDestroy);
    std::string ptx = image.ptx;
    checkLogged(api.cuLinkAddData(state, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, image.name.c_str(), 0, nullptr,
                                  nullptr));
    checkLogged(api.cuLinkAddFile(state, CU_JIT_INPUT_LIBRARY, requireDeviceRuntime().c_str(), 0, nullptr, nullptr));
    void *binary = nullptr;
    size_t size = 0;
    checkLogged(api.cuLinkComplete(state, &binary, &size));
    return {static_cast<const char *>(binary), size};
  }
  std::string driverPath() override {
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(api.cuInit), &library);
    return library.dli_fname;
  }
  KernelHandle load(const KernelImage &image) override {
    auto kernel = std::make_unique<Kernel>();
    Assembly assembly;
    assembly.check(api,
                   api.cuModuleLoadDataEx(&kernel->module, (image.cubin.empty() ? image.ptx : image.cubin).c_str(),
                                          assembly.options.size(), assembly.options.data(), assembly.values.data()));
    kernel->function = query(api.cuModuleGetFunction, kernel->module, image.name.c_str());
    auto handle = reinterpret_cast<KernelHandle>(kernel.release());
    if (image.callDepth > 0) {
      // A frame holds at most the registers, the local data, and the return address.
      size_t frame = 4 * kernelAttribute(handle, attribute::kKernelRegisters) +
                     kernelAttribute(handle, attribute::kKernelLocal) + 16;
      raiseLimit(CU_LIMIT_STACK_SIZE, frame * (image.callDepth + 2));
    }
    return handle;
  }
  void unload(KernelHandle handle) override {
    std::unique_ptr<Kernel> kernel(&kernelOf(handle));
    check(api.cuCtxSynchronize());
    check(api.cuModuleUnload(kernel->module));
  }
  int kernelAttribute(KernelHandle kernel, int code) override {
    return query(api.cuFuncGetAttribute, static_cast<CUfunction_attribute>(code), kernelOf(kernel).function);
  }
  std::pair<int, int> bestShape(KernelHandle kernel, int64_t sharedBytes, int64_t maxThreads) override {
    std::pair<int, int> shape;
    check(api.cuOccupancyMaxPotentialBlockSize(&shape.first, &shape.second, allowShared(kernel, sharedBytes), nullptr,
                                               sharedBytes, static_cast<int>(maxThreads)));
    return shape;
  }
  int activeBlocks(KernelHandle kernel, int64_t threads, int64_t sharedBytes) override {
    return query(api.cuOccupancyMaxActiveBlocksPerMultiprocessor, allowShared(kernel, sharedBytes),
                 static_cast<int>(threads), static_cast<size_t>(sharedBytes));
  }
  void launch(KernelHandle kernel, const LaunchShape &shape, std::span<void *> parameters, Stream stream) override {
    check(api.cuLaunchKernel(allowShared(kernel, shape.sharedBytes), shape.grid[0], shape.grid[1], shape.grid[2],
                             shape.block[0], shape.block[1], shape.block[2], shape.sharedBytes, streamOf(stream),
                             parameters.data(), nullptr));
  }

  DeviceStatus *status() override {
    check(api.cuCtxSetCurrent(context));
    return reinterpret_cast<DeviceStatus *>(statusAddress);
  }
  std::optional<FaultRecord> takeFault() override {
    if (!static_cast<volatile uint32_t &>(faultRecord->isSet))
      return std::nullopt;
    check(api.cuCtxSynchronize());
    FaultRecord fault = *faultRecord;
    clearFault();
    return fault;
  }

private:
  struct Kernel {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    int64_t sharedAllowed = 0;
  };

  static Kernel &kernelOf(KernelHandle handle) { return *reinterpret_cast<Kernel *>(handle); }
  void check(CUresult result) const {
    if (result != CUDA_SUCCESS)
      api.check(result);
  }

  /// Calls a driver function whose first parameter receives its result.
  template <typename Result, typename... Parameters, typename... Arguments>
  Result query(CUresult (*function)(Result *, Parameters...), Arguments... arguments) const {
    Result result{};
    check(function(&result, arguments...));
    return result;
  }

  void clearFault() {
    *faultRecord = {};
    DeviceStatus clear{0, faultRecord};
    upload(statusAddress, &clear, sizeof clear, 0);
  }

  void raiseLimit(CUlimit limit, size_t value) {
    if (query(api.cuCtxGetLimit, limit) < value)
      check(api.cuCtxSetLimit(limit, value));
  }

  /// More than 48 KiB of shared memory must be asked for.
  CUfunction allowShared(KernelHandle handle, int64_t bytes) {
    Kernel &kernel = kernelOf(handle);
    if (bytes > kernel.sharedAllowed) {
      check(api.cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   static_cast<int>(bytes)));
      kernel.sharedAllowed = bytes;
    }
    return kernel.function;
  }

  Driver api;
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
  static constexpr size_t kPinnedBytes = 2048;
  void *pinned = nullptr;
  FaultRecord *faultRecord = nullptr;
  Address statusAddress = 0;
};

} // namespace

std::unique_ptr<Device> openGpu(int ordinal, std::string &absence) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library) {
    if (std::string reason = dlerror(); !reason.starts_with("libcuda.so.1: cannot open"))
      throw DeviceError("the NVIDIA driver cannot be loaded (" + reason + "); install it again, or use `--device=cpu`");
    absence = "no NVIDIA driver is installed";
    return nullptr;
  }
  Driver driver(library);
  CUresult result = driver.cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
    absence = "the NVIDIA driver sees no GPU";
    return nullptr;
  }
  driver.check(result, "the NVIDIA driver does not start; see what `nvidia-smi` says, or use `--device=cpu`");
  constexpr int kOldestDriver = 12000;
  int version = 0;
  driver.check(driver.cuDriverGetVersion(&version));
  if (version < kOldestDriver)
    throw DeviceError("the NVIDIA driver is too old, as it is for CUDA " + std::to_string(version / 1000) + "." +
                      std::to_string(version % 1000 / 10) + kUpdateDriver);
  return std::make_unique<Gpu>(driver, ordinal);
}

} // namespace krn

#else

std::unique_ptr<krn::Device> krn::openGpu(int, std::string &absence) {
  absence = "krn was built without the CUDA toolkit's cuda.h";
  return nullptr;
}

#endif
