#include "runtime/cpu/Sanitizer.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace krn {
namespace {

constexpr uint64_t kWholeBlock = 1024;
uint64_t keyOf(uint32_t block, uint64_t thread) { return uint64_t{block} << 11 | thread; }
bool isAtomic(AccessKind kind) { return kind >= AccessKind::AtomicRead; }
bool writes(AccessKind kind) { return kind != AccessKind::Read && kind != AccessKind::AtomicRead; }
bool reads(AccessKind kind) { return kind != AccessKind::Write && kind != AccessKind::AtomicWrite; }

} // namespace

void Sanitizer::allocated(Address start, uint64_t bytes) { buffers[start] = {start, std::vector<bool>(bytes)}; }

Sanitizer::Buffer *Sanitizer::bufferAt(Address address, uint64_t bytes) {
  auto holds = [&](const Buffer *buffer) {
    return buffer && address >= buffer->start && address + bytes <= buffer->start + buffer->initialized.size();
  };
  if (holds(&shared))
    return &shared;
  if (!holds(lastBuffer)) {
    auto after = buffers.upper_bound(address);
    lastBuffer = after == buffers.begin() ? nullptr : &std::prev(after)->second;
  }
  return holds(lastBuffer) ? lastBuffer : nullptr;
}

void Sanitizer::written(Address start, uint64_t bytes) {
  if (Buffer *buffer = bufferAt(start, bytes))
    std::fill_n(buffer->initialized.begin() + static_cast<ptrdiff_t>(start - buffer->start), bytes, true);
}

void Sanitizer::copied(Address to, Address from, uint64_t bytes) {
  Buffer *target = bufferAt(to, bytes), *source = bufferAt(from, bytes);
  if (!target || !source)
    return;
  auto first = source->initialized.begin() + static_cast<ptrdiff_t>(from - source->start);
  std::vector<bool> flags(first, first + static_cast<ptrdiff_t>(bytes));
  std::copy(flags.begin(), flags.end(), target->initialized.begin() + static_cast<ptrdiff_t>(to - target->start));
}

void Sanitizer::startLaunch(const LaunchShape &newShape) {
  shape = newShape;
  ++launch;
  published.clear();
}

void Sanitizer::startBlock(uint64_t newBlock, const char *sharedMemory, uint64_t sharedBytes) {
  block = newBlock;
  clock = 1;
  lastBarrier = 0;
  threads.assign(shape.threads(), {});
  shared = {reinterpret_cast<Address>(sharedMemory), std::vector<bool>(sharedBytes)};
  std::erase_if(published, [&](const auto &entry) { return entry.first - shared.start < sharedBytes; });
  beyondBarrier.clear();
  beforeBarrier.clear();
}

Sanitizer::Knowledge Sanitizer::combine(const Knowledge &left, const Knowledge &right) {
  if (!left || !right || left == right)
    return left ? left : right;
  std::vector<std::pair<uint64_t, uint32_t>> merged;
  std::ranges::merge(*left, *right, std::back_inserter(merged));
  // Of two times for one key the later comes second, and is the one to keep.
  auto kept = std::unique(merged.rbegin(), merged.rend(), [](auto a, auto b) { return a.first == b.first; });
  merged.erase(merged.begin(), kept.base());
  return merged == *left    ? left
         : merged == *right ? right
                            : std::make_shared<const decltype(merged)>(std::move(merged));
}

bool Sanitizer::happensBefore(const Access &earlier, uint32_t thread) const {
  if (earlier.launch != launch)
    return true;
  const Thread &self = threads[thread];
  if (earlier.block == block &&
      (earlier.thread == thread || earlier.time < lastBarrier ||
       (earlier.thread / kWarpSize == thread / kWarpSize && earlier.time < self.lanes[earlier.thread % kWarpSize])))
    return true;
  auto knows = [&](uint64_t key) {
    auto found = std::ranges::lower_bound(*self.known, std::pair{key, 0U});
    return found != self.known->end() && found->first == key && earlier.time < found->second;
  };
  return self.known && (knows(keyOf(earlier.block, earlier.thread)) || knows(keyOf(earlier.block, kWholeBlock)));
}

std::span<Sanitizer::Cell> Sanitizer::cellsOf(Buffer &buffer, uint64_t offset, uint64_t bytes) {
  uint64_t grain = uint64_t{1} << std::countr_zero(offset | bytes | buffer.cellBytes);
  if (grain != buffer.cellBytes) {
    std::vector<Cell> finer((buffer.initialized.size() + grain - 1) / grain);
    for (size_t index = 0; index < finer.size() && buffer.cellBytes; ++index)
      finer[index] = buffer.cells[index * grain / buffer.cellBytes];
    buffer.cells = std::move(finer);
    buffer.cellBytes = grain;
  }
  return std::span(buffer.cells).subspan(offset / grain, bytes / grain);
}

void Sanitizer::rememberRead(Cell &cell, const Access &now) const {
  auto superseded = [&](const Access &old) {
    return happensBefore(old, now.thread) &&
           (old.launch != launch || old.kind == now.kind || !isAtomic(static_cast<AccessKind>(now.kind)));
  };
  auto distance = [&](const Access &a, const Access &b) {
    return a.block != b.block ? 2 : a.thread / kWarpSize != b.thread / kWarpSize ? 1 : 0;
  };
  if (superseded(cell.reads[0]))
    cell.reads[0] = now;
  else if (superseded(cell.reads[1]) || distance(cell.reads[0], now) >= distance(cell.reads[0], cell.reads[1]))
    cell.reads[1] = now;
}

void Sanitizer::synchronizeThrough(uint32_t thread, AccessKind kind, Address address) {
  Thread &self = threads[thread];
  if (auto found = published.find(address); found != published.end() && reads(kind))
    self.known = combine(self.known, found->second.block == block ? combine(found->second.toAll, found->second.toBlock)
                                                                  : found->second.toAll);
  if (!writes(kind) || !self.releasedToBlock)
    return;
  Published &place = published[address];
  place = {combine(place.toAll, self.releasedToAll),
           combine(place.block == block ? place.toBlock : nullptr, self.releasedToBlock), block};
}

bool Sanitizer::access(uint32_t thread, uint32_t site, AccessKind kind, const char *pointer, uint64_t bytes,
                       const char *data) {
  auto address = reinterpret_cast<Address>(pointer);
  Access now{launch, block, clock, site, thread, static_cast<uint32_t>(kind)};
  Buffer *buffer = bufferAt(address, bytes);
  if (!buffer) {
    report({Finding::Kind::OutOfBounds, partyOf(now)});
    run.failed = true;
    return false;
  }
  uint64_t offset = address - buffer->start;
  auto found = [&](Finding::Kind what, std::optional<Finding::Party> other) {
    report({what, partyOf(now), other, buffer == &shared, offset, bytes});
  };
  if (std::vector<uint32_t> &sites = threads[thread].sites; std::ranges::find(sites, site) == sites.end())
    sites.push_back(site);
  if (auto skipped = beyondBarrier.find(site); skipped != beyondBarrier.end())
    report({Finding::Kind::SkippedBarrier, partyOf({launch, block, 0, skipped->second.first, thread}),
            partyOf({launch, block, 0, site, skipped->second.second})});
  auto first = buffer->initialized.begin() + static_cast<ptrdiff_t>(offset),
       last = first + static_cast<ptrdiff_t>(bytes);
  bool isSet = std::find(first, last, false) == last;
  // Many threads may store one value, as in raising a flag: every order gives the same result.
  bool changesNothing = data && isSet && std::memcmp(pointer, data, bytes) == 0;
  if (isAtomic(kind))
    synchronizeThrough(thread, kind, address);
  auto check = [&](const Access &earlier) {
    if (!(isAtomic(kind) && isAtomic(static_cast<AccessKind>(earlier.kind))) && !happensBefore(earlier, thread))
      found(Finding::Kind::Race, partyOf(earlier));
  };
  for (Cell &cell : cellsOf(*buffer, offset, bytes)) {
    if (!changesNothing || static_cast<AccessKind>(cell.write.kind) != AccessKind::Write)
      check(cell.write);
    if (!writes(kind)) {
      rememberRead(cell, now);
      continue;
    }
    std::ranges::for_each(cell.reads, check);
    // Later accesses need not be ordered after an atomic, so what it replaces can still race with them.
    if (isAtomic(kind) && cell.write.launch == launch &&
        (!isAtomic(static_cast<AccessKind>(cell.write.kind)) || !happensBefore(cell.write, thread)))
      rememberRead(cell, cell.write);
    cell.write = now;
  }
  if (reads(kind) && !isSet)
    found(Finding::Kind::Uninitialized, std::nullopt);
  if (writes(kind))
    std::fill(first, last, true);
  return true;
}

void Sanitizer::fence(uint32_t thread, bool beyondBlock) {
  Thread &self = threads[thread];
  std::vector<std::pair<uint64_t, uint32_t>> own;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    if (uint32_t other = thread / kWarpSize * kWarpSize + lane; other == thread || self.lanes[lane] > lastBarrier)
      own.emplace_back(keyOf(block, other), other == thread ? ++clock : self.lanes[lane]);
  own.emplace_back(keyOf(block, kWholeBlock), lastBarrier);
  self.releasedToBlock = combine(self.known, std::make_shared<const decltype(own)>(std::move(own)));
  if (beyondBlock)
    self.releasedToAll = self.releasedToBlock;
}

void Sanitizer::warpBarrier(uint32_t firstThread, uint32_t lanes) {
  ++clock;
  Thread pooled;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    if (lanes >> lane & 1) {
      Thread &each = threads[firstThread + lane];
      each.lanes[lane] = clock;
      std::ranges::transform(pooled.lanes, each.lanes, pooled.lanes.begin(),
                             [](uint32_t a, uint32_t b) { return std::max(a, b); });
      pooled.known = combine(pooled.known, each.known);
    }
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    if (lanes >> lane & 1) {
      threads[firstThread + lane].lanes = pooled.lanes;
      threads[firstThread + lane].known = pooled.known;
    }
}

/// A thread may return before a barrier. One that goes around it instead shows by ending in code that the others reach
/// only afterwards.
void Sanitizer::barrier(uint32_t site, const std::function<bool(uint32_t)> &arrived) {
  lastBarrier = ++clock;
  Thread pooled;
  for (uint32_t index = 0; index < threads.size(); ++index) {
    const Thread &each = threads[index];
    pooled.known = combine(pooled.known, each.known);
    pooled.releasedToAll = combine(pooled.releasedToAll, each.releasedToAll);
    if (arrived(index))
      beforeBarrier.insert(each.sites.begin(), each.sites.end());
  }
  for (uint32_t index = 0; index < threads.size(); ++index) {
    Thread &each = threads[index];
    if (!arrived(index) && !each.sites.empty() && !beforeBarrier.contains(each.sites.back()))
      beyondBarrier.try_emplace(each.sites.back(), site, index);
    each.sites.clear();
    each.known = pooled.known;
    // Threads that each fence, then meet, may leave it to one of them to signal.
    each.releasedToAll = pooled.releasedToAll;
    each.releasedToBlock = combine(each.releasedToBlock, pooled.releasedToAll);
  }
}

Finding::Party Sanitizer::partyOf(const Access &access) const {
  return {access.site, coordinates(access.block, shape.grid), coordinates(access.thread, shape.block),
          static_cast<AccessKind>(access.kind)};
}

void Sanitizer::report(const Finding &finding) {
  constexpr size_t kMaxFindings = 16;
  auto sitesOf = [](const Finding &each) {
    return std::minmax({each.first.site, each.second.value_or(each.first).site});
  };
  if (run.findings.size() < kMaxFindings && std::ranges::none_of(run.findings, [&](const Finding &old) {
        return old.kind == finding.kind && sitesOf(old) == sitesOf(finding);
      }))
    run.findings.push_back(finding);
}

} // namespace krn
