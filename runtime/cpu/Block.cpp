#include "runtime/cpu/Block.h"

#include "runtime/cpu/Sanitizer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <sys/mman.h>

namespace krn {
namespace {

namespace fibers = boost::context::detail;

constexpr size_t kMaxThreads = 1024;
/// Address space only, until it is touched. The odd part staggers the stacks over the cache's sets.
constexpr size_t kStackBytes = (size_t{1} << 20) + 320;

char *reserve(size_t bytes) {
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return static_cast<char *>(memory);
}

bool isForBlock(Meeting meeting) { return meeting <= Meeting::BarrierOr; }

/// The lane that `shfl.sync` reads.
uint32_t sourceLane(Meeting meeting, uint32_t lane, uint32_t operand, uint32_t bounds) {
  int self = static_cast<int>(lane), step = static_cast<int>(operand & 31),
      segment = static_cast<int>(bounds >> 8 & 31);
  int first = self & segment, limit = first | (static_cast<int>(bounds & 31) & ~segment);
  int source = meeting == Meeting::ShuffleUp     ? self - step
               : meeting == Meeting::ShuffleDown ? self + step
               : meeting == Meeting::ShuffleXor  ? self ^ step
                                                 : first | (step & ~segment);
  return (meeting == Meeting::ShuffleUp ? source >= limit : source <= limit) ? source : lane;
}

/// `mma.sync.m16n8k16`, with PTX's assignment of elements to lanes.
void multiply(const std::array<uint32_t *, kWarpSize> &lanes) {
  auto half = [](uint32_t word, unsigned high) {
    return static_cast<double>(std::bit_cast<_Float16>(static_cast<uint16_t>(word >> 16 * high)));
  };
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned column = 0; column < 8; ++column) {
      uint32_t &result = lanes[row % 8 * 4 + column / 2][6 + row / 8 * 2 + column % 2];
      double sum = std::bit_cast<float>(result);
      for (unsigned k = 0; k < 16; ++k)
        sum += half(lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2], k % 2) *
               half(lanes[column * 4 + k % 8 / 2][4 + k / 8], k % 2);
      result = std::bit_cast<uint32_t>(static_cast<float>(sum));
    }
}

} // namespace

bool isPossibleShape(const LaunchShape &shape, uint32_t staticSharedBytes) {
  auto within = [](const std::array<int64_t, 3> &extent, std::array<int64_t, 3> limit) {
    return std::ranges::equal(extent, limit, [](int64_t size, int64_t most) { return size >= 1 && size <= most; });
  };
  return within(shape.grid, {INT32_MAX, 65535, 65535}) && within(shape.block, {1024, 1024, 64}) &&
         shape.threads() <= 1024 && shape.sharedBytes >= 0 && shape.sharedBytes + staticSharedBytes <= kMaxSharedBytes;
}

BlockRunner &BlockRunner::current() {
  static thread_local BlockRunner *runner = nullptr;
  return *(runner ? runner : runner = new BlockRunner);
}

void BlockRunner::run(const CpuLaunch &newLaunch, CpuRun &newShared, uint64_t blockIndex) {
  launch = &newLaunch;
  shared = &newShared;
  if (!sharedMemory)
    sharedMemory = reserve(kMaxSharedBytes + kMaxStaticShared);
  const LaunchShape &shape = launch->shape;
  size_t dynamicStart = (launch->code->staticSharedBytes + 127) / 128 * 128;
  context = {.block = coordinates(blockIndex, shape.grid),
             .dynamicSharedBytes = static_cast<int32_t>(shape.sharedBytes),
             .staticShared = sharedMemory,
             .dynamicShared = sharedMemory + dynamicStart,
             .randomKey = launch->state.randomKey};
  std::ranges::copy(shape.block, context.blockSize.begin());
  std::ranges::copy(shape.grid, context.gridSize.begin());
  if (shared->sanitizer)
    shared->sanitizer->startBlock(blockIndex, sharedMemory, dynamicStart + shape.sharedBytes);
  if (launch->code->isCooperative)
    runCooperatively();
  else
    launch->code->entry(launch->arguments.data(), &context);
}

void BlockRunner::start(fibers::transfer_t from) {
  auto &runner = *static_cast<BlockRunner *>(from.data);
  runner.scheduler = from.fctx;
  CpuContext own = runner.context;
  own.thread = coordinates(runner.running, own.blockSize);
  runner.launch->code->entry(runner.launch->arguments.data(), &own);
  runner.threads[runner.running].state = State::Done;
  runner.suspend();
}

void BlockRunner::suspend() { scheduler = fibers::jump_fcontext(scheduler, nullptr).fctx; }

uint32_t BlockRunner::meet(Meeting meeting, uint32_t site, uint32_t mask, uint32_t value, uint32_t lane,
                           uint32_t bounds) {
  Thread &self = threads[running];
  self = {nullptr, State::Waiting, meeting, site, mask, value, lane, bounds, 0, self.fragments};
  suspend();
  return self.result;
}

void BlockRunner::multiplyMatrices(uint32_t site, uint32_t *fragments) {
  threads[running].fragments = fragments;
  meet(Meeting::Mma, site, UINT32_MAX, 0, 0, 0);
}

bool BlockRunner::yield() {
  if (launch->code->isCooperative) {
    threads[running].state = State::Yielded;
    suspend();
  }
  return shared->failed;
}

void BlockRunner::runCooperatively() {
  if (!stacks)
    stacks = reserve(kMaxThreads * kStackBytes);
  auto count = static_cast<uint32_t>(launch->shape.threads());
  threads.assign(count, {});
  for (uint32_t index = 0; index < count; ++index)
    threads[index].resumption = fibers::make_fcontext(stacks + (index + 1) * kStackBytes, kStackBytes, start);
  while (!shared->failed) {
    for (uint32_t first = 0; first < count; first += kWarpSize)
      runWarp(first, std::min(kWarpSize, count - first));
    bool spinning = false, finished = true;
    for (Thread &thread : threads) {
      spinning |= thread.state == State::Yielded;
      finished &= thread.state == State::Done;
      thread.state = thread.state == State::Yielded ? State::Ready : thread.state;
    }
    if (finished || shared->failed)
      return;
    if (!spinning && !settleBarrier())
      return reportDeadlock();
  }
}

void BlockRunner::runWarp(uint32_t first, uint32_t count) {
  bool waitsForWarp = false;
  do {
    waitsForWarp = false;
    for (running = first; running < first + count && !shared->failed; ++running) {
      Thread &thread = threads[running];
      if (thread.state == State::Ready) {
        fibers::fcontext_t next = fibers::jump_fcontext(thread.resumption, this).fctx;
        thread.resumption = next;
      }
      waitsForWarp |= thread.state == State::Waiting && !isForBlock(thread.meeting);
    }
  } while (waitsForWarp && !shared->failed && settleWarp(std::span(threads).subspan(first, count), first));
}

/// Completes each warp operation that all its lanes have reached. Lanes that have ended do not count.
bool BlockRunner::settleWarp(std::span<Thread> warp, uint32_t first) {
  bool progressed = false;
  for (const Thread &leader : warp) {
    if (leader.state != State::Waiting || isForBlock(leader.meeting))
      continue;
    Meeting meeting = leader.meeting;
    uint32_t present = 0, awaited = 0, ballot = 0;
    for (uint32_t lane = 0; lane < warp.size(); ++lane) {
      const Thread &each = warp[lane];
      bool arrived = each.state == State::Waiting && each.meeting == meeting && each.mask == leader.mask &&
                     (meeting != Meeting::ActiveMask || each.site == leader.site);
      present |= static_cast<uint32_t>(arrived) << lane;
      awaited |= static_cast<uint32_t>(each.state != State::Done) << lane;
      ballot |= static_cast<uint32_t>(arrived && each.value) << lane;
    }
    // Lanes that are still to come to `activemask` would be there on a GPU, where a warp reconverges.
    bool behind = meeting == Meeting::ActiveMask && std::ranges::any_of(warp, [&](const Thread &each) {
                    return each.state == State::Ready ||
                           (each.state == State::Waiting && !isForBlock(each.meeting) && each.site < leader.site);
                  });
    if (meeting == Meeting::ActiveMask
            ? behind
            : present != (awaited & leader.mask) || (meeting == Meeting::Mma && present != UINT32_MAX))
      continue;
    std::array<uint32_t *, kWarpSize> fragments{};
    for (uint32_t lane = 0; lane < warp.size(); ++lane) {
      if (!(present >> lane & 1))
        continue;
      Thread &each = warp[lane];
      uint32_t source = sourceLane(meeting, lane, each.lane, each.bounds);
      each.result = meeting == Meeting::Ballot       ? ballot
                    : meeting == Meeting::ActiveMask ? present
                    : present >> source & 1          ? warp[source].value
                                                     : each.value;
      each.state = State::Ready;
      fragments[lane] = each.fragments;
    }
    if (meeting == Meeting::Mma)
      multiply(fragments);
    if (meeting == Meeting::WarpBarrier && shared->sanitizer)
      shared->sanitizer->warpBarrier(first, present);
    progressed = true;
  }
  return progressed;
}

bool BlockRunner::settleBarrier() {
  uint32_t live = 0, votes = 0;
  const Thread *leader = nullptr;
  for (const Thread &thread : threads) {
    if (thread.state == State::Done)
      continue;
    leader = leader ? leader : &thread;
    if (!isForBlock(thread.meeting) || (shared->sanitizer && thread.site != leader->site))
      return false;
    ++live;
    votes += thread.value;
  }
  if (shared->sanitizer && leader)
    shared->sanitizer->barrier(leader->site, [&](uint32_t thread) { return threads[thread].state != State::Done; });
  for (Thread &thread : threads)
    if (thread.state != State::Done) {
      thread.result = thread.meeting == Meeting::BarrierAnd  ? votes == live
                      : thread.meeting == Meeting::BarrierOr ? votes > 0
                                                             : votes;
      thread.state = State::Ready;
    }
  return true;
}

void BlockRunner::reportDeadlock() {
  auto waiting = [](const Thread &thread) { return thread.state == State::Waiting; };
  auto stuck = std::ranges::find_if(
      threads, [&](const Thread &thread) { return waiting(thread) && !isForBlock(thread.meeting); });
  bool inWarp = stuck != threads.end();
  stuck = inWarp ? stuck : std::ranges::find_if(threads, waiting);
  auto from = inWarp ? threads.begin() + (stuck - threads.begin()) / kWarpSize * kWarpSize : threads.begin();
  auto other = std::find_if(from, threads.end(),
                            [&](const Thread &thread) { return waiting(thread) && thread.site != stuck->site; });
  auto party = [&](auto thread) {
    return Finding::Party{thread->site, context.block, coordinates(thread - threads.begin(), context.blockSize)};
  };
  Finding finding{inWarp ? Finding::Kind::DivergentWarp : Finding::Kind::DivergentBarrier, party(stuck)};
  if (other != threads.end())
    finding.second = party(other);
  std::scoped_lock guard(shared->lock);
  if (!shared->failed.exchange(true))
    shared->findings.push_back(finding);
}

} // namespace krn
