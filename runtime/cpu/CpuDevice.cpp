// The CPU device: kernels on the host's cores, within the limits of a real GPU. A launch is done when it returns.
#include "runtime/cpu/Sanitizer.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <sys/sysinfo.h>
#include <thread>

namespace krn {
namespace {

CpuRun &currentRun() {
  static CpuRun run;
  return run;
}

using Clock = std::chrono::steady_clock;
constexpr int kThreadsPerMultiprocessor = 2048;
constexpr size_t kAlignment = 256;

class CpuDevice final : public Device {
public:
  explicit CpuDevice(bool sanitize) {
    if (sanitize)
      run.sanitizer = &sanitizer.emplace(run);
  }

  bool isGpu() const override { return false; }
  std::string name() override { return "krn CPU device"; }
  int count() override { return 1; }

  int attribute(int code) override {
    static const std::map<int, int> kValues{{1, 1024},
                                            {2, 1024},
                                            {3, 1024},
                                            {4, 64},
                                            {5, INT32_MAX},
                                            {6, 65535},
                                            {7, 65535},
                                            {8, kMaxStaticShared},
                                            {9, 65536},
                                            {10, kWarpSize},
                                            {12, 65536},
                                            {13, 1000000},
                                            {16, static_cast<int>(std::max(1U, std::thread::hardware_concurrency()))},
                                            {31, 1},
                                            {36, 1000000},
                                            {37, 64},
                                            {38, 1 << 20},
                                            {39, kThreadsPerMultiprocessor},
                                            {41, 1},
                                            {75, kDefaultCapability / 10},
                                            {76, kDefaultCapability % 10},
                                            {81, kMaxSharedBytes + 1024},
                                            {82, 65536},
                                            {95, 0},
                                            {97, kMaxSharedBytes},
                                            {106, 32}};
    auto found = kValues.find(code);
    if (found == kValues.end())
      throw DeviceError("the CPU device has no attribute " + std::to_string(code));
    return found->second;
  }

  std::pair<uint64_t, uint64_t> memory() override {
    struct sysinfo system{};
    sysinfo(&system);
    uint64_t total = uint64_t{system.totalram} * system.mem_unit;
    return {total - std::min(total, used), total};
  }

  Address allocate(uint64_t bytes, Stream) override {
    constexpr uint64_t kLarge = 1 << 26;
    void *block = bytes > kLarge && bytes > memory().first ? nullptr : takeSpare(bytes);
    if (!block)
      throw DeviceError("out of memory", true);
    auto address = reinterpret_cast<Address>(block);
    sizes[address] = bytes;
    used += bytes;
    if (sanitizer)
      sanitizer->allocated(address, bytes);
    return address;
  }
  void free(Address address, Stream) override {
    constexpr size_t kMaxSpares = 8;
    uint64_t bytes = sizes.extract(address).mapped();
    used -= bytes;
    if (sanitizer)
      sanitizer->freed(address);
    spares.emplace_back(bytes, pointer(address));
    if (spares.size() > kMaxSpares) {
      std::free(spares.front().second);
      spares.erase(spares.begin());
    }
  }
  void reclaim() override {
    for (auto [bytes, block] : std::exchange(spares, {}))
      std::free(block);
  }
  void upload(Address to, const void *from, uint64_t bytes, Stream) override {
    std::memcpy(pointer(to), from, bytes);
    if (sanitizer)
      sanitizer->written(to, bytes);
  }
  void download(void *to, Address from, uint64_t bytes, Stream) override { std::memcpy(to, pointer(from), bytes); }
  void copy(Address to, Address from, uint64_t bytes, Stream) override {
    std::memmove(pointer(to), pointer(from), bytes);
    if (sanitizer)
      sanitizer->copied(to, from, bytes);
  }
  void fill(Address to, uint32_t pattern, unsigned width, uint64_t count, Stream) override {
    if (width == 1)
      std::fill_n(static_cast<uint8_t *>(pointer(to)), count, pattern);
    else if (width == 2)
      std::fill_n(static_cast<uint16_t *>(pointer(to)), count, pattern);
    else
      std::fill_n(static_cast<uint32_t *>(pointer(to)), count, pattern);
    if (sanitizer)
      sanitizer->written(to, width * count);
  }

  Stream createStream() override { return ++streams; }
  Event createEvent() override { return reinterpret_cast<Event>(new Clock::time_point); }
  void destroyEvent(Event event) override { delete &timeOf(event); }
  void record(Event event, Stream) override { timeOf(event) = Clock::now(); }
  double secondsBetween(Event start, Event end) override {
    return std::chrono::duration<double>(timeOf(end) - timeOf(start)).count();
  }

  KernelHandle load(const KernelImage &image) override {
    return reinterpret_cast<KernelHandle>(new KernelImage(image));
  }
  void unload(KernelHandle kernel) override {
    slowKernels.erase(imageOf(kernel).code.get());
    delete &imageOf(kernel);
  }
  int kernelAttribute(KernelHandle kernel, int code) override {
    const KernelImage &image = imageOf(kernel);
    if (code == attribute::kKernelMaxThreads)
      return static_cast<int>(image.maxThreads ? image.maxThreads : 1024);
    // As many registers as still let a multiprocessor fill up, which is what `activeBlocks` assumes.
    return code == attribute::kKernelShared      ? static_cast<int>(image.code->staticSharedBytes)
           : code == attribute::kKernelRegisters ? 32
                                                 : 0;
  }
  std::pair<int, int> bestShape(KernelHandle kernel, int64_t sharedBytes, int64_t maxThreads) override {
    int threads = std::min(kernelAttribute(kernel, attribute::kKernelMaxThreads),
                           maxThreads > 0 ? static_cast<int>(maxThreads) : INT32_MAX);
    return {activeBlocks(kernel, threads, sharedBytes) * attribute(attribute::kMultiprocessors), threads};
  }
  int activeBlocks(KernelHandle kernel, int64_t threads, int64_t sharedBytes) override {
    int64_t shared = std::max<int64_t>(1, sharedBytes + imageOf(kernel).code->staticSharedBytes);
    return static_cast<int>(
        std::min<int64_t>({kThreadsPerMultiprocessor / std::max<int64_t>(1, threads), kMaxSharedBytes / shared, 32}));
  }

  void launch(KernelHandle kernel, const LaunchShape &shape, std::span<void *> parameters, Stream) override {
    // An interrupt that came while no kernel ran must not swallow this one.
    run.failed = run.fault.isSet;
    runGrid({imageOf(kernel).code.get(),
             shape,
             {parameters.begin(), parameters.end() - 1},
             {},
             *static_cast<KernelState *>(parameters.back())});
    while (!run.children.empty())
      for (const CpuLaunch &child : std::exchange(run.children, {}))
        runGrid(child);
  }
  DeviceStatus *status() override { return nullptr; }
  std::optional<FaultRecord> takeFault() override {
    run.failed = false;
    return run.fault.isSet ? std::optional(std::exchange(run.fault, {})) : std::nullopt;
  }
  std::vector<Finding> takeFindings() override { return std::exchange(run.findings, {}); }

private:
  static void *pointer(Address address) { return reinterpret_cast<void *>(address); }
  static Clock::time_point &timeOf(Event event) { return *reinterpret_cast<Clock::time_point *>(event); }
  static const KernelImage &imageOf(KernelHandle kernel) { return *reinterpret_cast<KernelImage *>(kernel); }

  /// A block that was just freed has its pages mapped already.
  void *takeSpare(uint64_t bytes) {
    auto spare = std::ranges::find(spares, bytes, &std::pair<uint64_t, void *>::first);
    if (spare == spares.end())
      return std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
    void *block = spare->second;
    spares.erase(spare);
    return block;
  }

  /// Blocks start in order, so that one may wait for an earlier one, as on a GPU.
  void runGrid(const CpuLaunch &grid) {
    constexpr uint64_t kThreadsPerClaim = 8192;
    uint64_t blocks = grid.shape.grid[0] * grid.shape.grid[1] * grid.shape.grid[2];
    uint64_t claim =
        grid.code->isCooperative ? 1 : std::clamp<uint64_t>(blocks / 256, 1, kThreadsPerClaim / grid.shape.threads());
    std::atomic<uint64_t> next = 0;
    if (sanitizer)
      sanitizer->startLaunch(grid.shape);
    auto runClaim = [&] {
      uint64_t first = next.fetch_add(claim);
      for (uint64_t block = first; block < std::min(first + claim, blocks) && !run.failed; ++block)
        BlockRunner::current().run(grid, run, block);
      return first + claim < blocks && !run.failed;
    };
    // Waking the other cores takes longer than a small launch. Blocks that may wait for one another all need to run,
    // though.
    constexpr uint64_t kSmallLaunch = 16384;
    bool alone = blocks == 1 || sanitizer;
    if (!alone && !grid.code->isCooperative && blocks <= kSmallLaunch / grid.shape.threads() &&
        !slowKernels.contains(grid.code)) {
      Clock::time_point start = Clock::now();
      runClaim();
      Clock::duration estimate = (Clock::now() - start) * blocks;
      alone = estimate < std::chrono::microseconds(200);
      if (estimate > std::chrono::milliseconds(5))
        slowKernels.insert(grid.code);
    }
#pragma omp parallel if (!alone)
    while (runClaim()) {
    }
  }

  CpuRun &run = currentRun();
  std::optional<Sanitizer> sanitizer;
  std::unordered_map<Address, uint64_t> sizes;
  std::vector<std::pair<uint64_t, void *>> spares;
  std::set<const CpuKernelCode *> slowKernels; ///< Worth all the cores even in a small launch.
  uint64_t used = 0;
  Stream streams = 0;
};

uint32_t meet(uint32_t meeting, uint32_t site, uint32_t mask, uint32_t value, uint32_t lane, uint32_t bounds) {
  return BlockRunner::current().meet(static_cast<Meeting>(meeting), site, mask, value, lane, bounds);
}

void multiplyMatrices(uint32_t site, uint32_t *fragments) { BlockRunner::current().multiplyMatrices(site, fragments); }
uint32_t poll() { return BlockRunner::current().yield(); }
uint64_t readClock() { return Clock::now().time_since_epoch().count(); }

void recordFault(const FaultRecord *record) {
  BlockRunner &runner = BlockRunner::current();
  if (runner.shared->failed.exchange(true))
    return;
  runner.shared->fault = *record;
  runner.shared->fault.isSet = 1;
  runner.shared->fault.launch = runner.launch->state.launch;
}

/// Gives the address to use: a harmless one if the memory is not there.
const char *noteAccess(uint32_t thread, uint32_t site, uint32_t kind, const char *address, uint64_t bytes,
                       const char *data) {
  static std::vector<char> nowhere;
  if (currentRun().sanitizer->access(thread, site, static_cast<AccessKind>(kind), address, bytes, data))
    return address;
  nowhere.resize(bytes + kAlignment);
  return nowhere.data() + -reinterpret_cast<uintptr_t>(nowhere.data()) % kAlignment;
}

void noteFence(uint32_t thread, uint32_t beyondBlock) { currentRun().sanitizer->fence(thread, beyondBlock); }

uint32_t launchChild(const CpuKernelCode *code, const LaunchShape *shape, const char *const *arguments,
                     const uint64_t *sizes, uint64_t count, uint64_t key) {
  if (!isPossibleShape(*shape, code->staticSharedBytes) ||
      shape->sharedBytes + code->staticSharedBytes > kMaxStaticShared)
    return 1;
  BlockRunner &runner = BlockRunner::current();
  CpuLaunch child{code, *shape, {}, {}, runner.launch->state};
  for (uint64_t index = 0; index < count; ++index)
    child.arguments.push_back(child.storage.emplace_back(arguments[index], arguments[index] + sizes[index]).data());
  std::scoped_lock guard(runner.shared->lock);
  child.state.randomKey = key;
  runner.shared->children.push_back(std::move(child));
  return 0;
}

} // namespace

std::unique_ptr<Device> openCpuDevice(bool sanitize) { return std::make_unique<CpuDevice>(sanitize); }

void interruptCpuDevice() { currentRun().failed = true; }
void resumeCpuDevice() { currentRun().failed = currentRun().fault.isSet; }

std::vector<std::pair<const char *, void *>> cpuDeviceFunctions() {
  auto entry = [](const char *name, auto *function) { return std::pair(name, reinterpret_cast<void *>(function)); };
  return {entry("krn_cpu_meet", meet),
          entry("krn_cpu_mma", multiplyMatrices),
          entry("krn_cpu_poll", poll),
          entry("krn_cpu_clock", readClock),
          entry("krn_cpu_fault", recordFault),
          entry("krn_cpu_access", noteAccess),
          entry("krn_cpu_fence", noteFence),
          entry("krn_cpu_launch", launchChild),
          entry("krn_cpu_failed", &currentRun().failed)};
}

} // namespace krn
