// What compiled kernels and the runtime agree on. docs/embedding.md describes it for callers outside krn.
#pragma once

#include <array>
#include <cstdint>

namespace krn {

inline constexpr unsigned kFaultWords = 24;

/// Written by the first thread that fails, in memory that the host can read at once.
struct FaultRecord {
  uint32_t isSet;
  uint32_t site;                        ///< Among the sites of the kernel that `launch` names.
  uint32_t launch;                      ///< `KernelState::launch`.
  std::array<int32_t, 3> block, thread; ///< From 0.
  uint32_t unused;
  std::array<uint64_t, kFaultWords> words;
};

/// In device memory. A kernel that finds `failed` set does nothing.
struct DeviceStatus {
  uint32_t failed;
  FaultRecord *record;
};

/// The last parameter of every kernel. A child kernel gets its parent's, with another key.
struct KernelState {
  DeviceStatus *status;
  uint64_t randomKey;
  uint32_t launch;
};

enum class AccessKind : uint8_t { Read, Write, AtomicRead, AtomicWrite, AtomicUpdate };

/// What the threads of a block or of a warp do together on the CPU device.
enum class Meeting : uint8_t {
  Barrier,
  BarrierCount,
  BarrierAnd,
  BarrierOr,
  WarpBarrier,
  Ballot,
  ShuffleIndex,
  ShuffleUp,
  ShuffleDown,
  ShuffleXor,
  ActiveMask,
  Mma,
};

/// What a thread on the CPU device knows of its launch.
struct CpuContext {
  std::array<int32_t, 3> thread, blockSize, block, gridSize;
  int32_t dynamicSharedBytes;
  char *staticShared;
  char *dynamicShared;
  uint64_t randomKey;
  uint64_t randomCounter;
};

/// A kernel compiled for the CPU device.
struct CpuKernelCode {
  /// Runs one thread if `isCooperative`, and otherwise the whole block. `arguments` points to each one.
  void (*entry)(void *const *arguments, const CpuContext *context);
  uint32_t staticSharedBytes;
  uint32_t isCooperative;
};

/// The chip that the CPU device stands in for, and that `krn compile` targets by default.
inline constexpr int kDefaultCapability = 90;
inline constexpr int kMaxStaticShared = 48 * 1024;

} // namespace krn
