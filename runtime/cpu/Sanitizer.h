// `--sanitize`: watches every access of a kernel on the CPU device.
//
// Two accesses race if they conflict and neither happens before the other. Order comes from the program of one thread,
// from barriers, from `sync_warp`, from a fence followed by an atomic that another thread then reads, and from the end
// of a launch. The order in which the threads really ran plays no part.
#pragma once

#include "runtime/cpu/Block.h"

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

namespace krn {

class Sanitizer {
public:
  explicit Sanitizer(CpuRun &run) : run(run) {}

  void allocated(Address start, uint64_t bytes);
  void freed(Address start) {
    buffers.erase(start);
    lastBuffer = nullptr;
  }
  void written(Address start, uint64_t bytes);
  void copied(Address to, Address from, uint64_t bytes);

  void startLaunch(const LaunchShape &shape);
  void startBlock(uint64_t block, const char *sharedMemory, uint64_t sharedBytes);
  /// Gives whether the memory exists. `data` is what a plain write is about to store.
  bool access(uint32_t thread, uint32_t site, AccessKind kind, const char *address, uint64_t bytes, const char *data);
  void fence(uint32_t thread, bool beyondBlock);
  void warpBarrier(uint32_t firstThread, uint32_t lanes);
  void barrier(uint32_t site, const std::function<bool(uint32_t)> &arrived);

private:
  struct Access {
    uint32_t launch = 0; ///< 0 for none.
    uint32_t block = 0;
    uint32_t time = 0; ///< By the block's clock, which each synchronisation advances.
    uint32_t site : 19 = 0;
    uint32_t thread : 10 = 0;
    uint32_t kind : 3 = 0;
  };
  /// Two reads are enough to keep, if they are the two that lie furthest apart.
  struct Cell {
    Access write;
    std::array<Access, 2> reads;
  };
  struct Buffer {
    Address start = 0;
    std::vector<bool> initialized; ///< By byte.
    std::vector<Cell> cells;
    uint64_t cellBytes = 0; ///< The largest power of two that divides every access so far.
  };
  /// For some threads and blocks, the time before which their accesses are known to be done.
  using Knowledge = std::shared_ptr<const std::vector<std::pair<uint64_t, uint32_t>>>;
  struct Thread {
    Knowledge known, releasedToBlock, releasedToAll;
    std::array<uint32_t, kWarpSize> lanes{}; ///< The same knowledge, of the lanes of its warp.
    std::vector<uint32_t> sites;             ///< Where it has accessed memory since the last barrier.
  };
  struct Published {
    Knowledge toAll, toBlock;
    uint32_t block = 0;
  };

  static Knowledge combine(const Knowledge &left, const Knowledge &right);
  Buffer *bufferAt(Address address, uint64_t bytes);
  std::span<Cell> cellsOf(Buffer &buffer, uint64_t offset, uint64_t bytes);
  bool happensBefore(const Access &earlier, uint32_t thread) const;
  void rememberRead(Cell &cell, const Access &now) const;
  void synchronizeThrough(uint32_t thread, AccessKind kind, Address address);
  Finding::Party partyOf(const Access &access) const;
  void report(const Finding &finding);

  CpuRun &run;
  std::map<Address, Buffer> buffers;
  Buffer *lastBuffer = nullptr;
  Buffer shared;
  LaunchShape shape{};
  uint32_t launch = 0, block = 0, clock = 1, lastBarrier = 0;
  std::vector<Thread> threads;
  std::unordered_map<Address, Published> published;
  /// Where threads went on to, and ended, instead of coming to a barrier; with that barrier's site and one such thread.
  std::unordered_map<uint32_t, std::pair<uint32_t, uint32_t>> beyondBarrier;
  std::set<uint32_t> beforeBarrier;
};

} // namespace krn
