#pragma once

// Events describe what a launch did, independently of what executed it. A pointer or span in an
// event is valid until the instruction ends.

#include <array>
#include <span>

#include "base/byte_range.hpp"
#include "base/finding.hpp"
#include "ptx/events/access.hpp"
#include "ptx/events/step.hpp"
#include "ptx/ir/operation.hpp"
#include "ptx/warp/register_file.hpp"

namespace ptxstep::ptx {

struct BlockStart {
  std::uint32_t block = 0;
  /// A small index that identifies the block while it runs. A later block reuses it.
  std::uint32_t resident = 0;
  std::uint32_t threads = 0;
  std::uint32_t cluster_size = 1;
  ByteRange shared;         ///< The addresses that the program may use.
  ByteRange tensor_memory;  ///< The shared addresses that stand for it: see tensor_memory.hpp.
  /// The ranges of PhasedBarrierId that are reset when this block starts.
  std::array<ByteRange, 3> own_barriers;
};

struct ThreadExit {
  WarpStep step;
};

struct LaunchEnd {
  bool has_completed = false;  ///< The launch ended without a fault.
};

/// What the memory model needs to know of an access, beyond its kind.
struct AccessSemantics {
  Proxy proxy = Proxy::Generic;
  MemoryScope scope = MemoryScope::Gpu;  ///< Cta, Cluster or Gpu, as are all scopes in events.
  bool is_strong = false;                ///< Atomic, volatile or relaxed.
  bool acquires = false;
  bool releases = false;
  bool is_relaxed = false;  ///< It says so, with a scope, unlike `volatile` and CUDA's old atomics.
  bool swaps = false;       ///< It is a compare-and-swap.
  bool moves_data = false;  ///< A volatile store, or a volatile load that is not of a flag.
  bool polls = false;       ///< The thread may be spinning on it to wait for another.
  bool is_implicit = false;     ///< It is part of a copy, an mbarrier operation or the like.
  bool is_on_mbarrier = false;  ///< It is the access of an `mbarrier` instruction.
  bool is_noncoherent = false;  ///< A load through the cache that does not see the launch's stores.
  bool frees = false;
  bool follows_fence = false;  ///< A plain store just after a fence, which may raise a flag.
  /// A volatile store that follows a poll of its address, and that the thread later takes back.
  bool takes_lock = false;
};

/// The values of a plain store: a register for each element of a vector.
struct StoredValues {
  RegisterFile registers;
  std::span<const Slot> slots;  ///< Empty if the values are not known.
  std::uint32_t width = 0;
};

/// An access that some lanes are about to make, within one buffer or one block's shared memory.
struct MemoryAccess {
  WarpStep step;
  Access access;  ///< Its space is never generic.
  AccessSemantics semantics;
  std::uint8_t elements = 1;    ///< The number of vector elements.
  bool is_consecutive = false;  ///< All lanes are active, and they fill the range in order.
  std::uint32_t owner = 0;      ///< For shared memory, the resident block that owns it.
  /// The lanes that leave memory unchanged. Computed only for polls and volatile stores.
  LaneMask silent_lanes = 0;
  std::uint64_t length = 0;  ///< The bytes that each lane accesses.
  std::uint64_t buffer = 0;  ///< In global memory, the address from which offsets count.
  std::uint64_t first_offset = 0;
  ByteRange range;  ///< Covers the offsets of all the accessed bytes.
  /// The memory's bytes, from offset 0. Writes show in them once the instruction has ended.
  std::byte* contents = nullptr;
  StoredValues stored;
  std::array<std::int32_t, warp_size> distances;  ///< Each lane's offset from `first_offset`.

  bool is_global() const { return home_of(access.space) == Space::Global; }
  bool is_shared() const { return access.space == Space::Shared; }
  bool writes() const { return access.kind != AccessKind::Load; }
  std::uint64_t offset(unsigned lane) const {
    return first_offset + static_cast<std::uint64_t>(distances[lane]);
  }
  /// The lane's address in the access's state space.
  std::uint64_t address(unsigned lane) const { return buffer + offset(lane); }
};

/// One lane's access that would fault on a GPU. The checked run continues past it.
struct FaultyAccess {
  WarpStep step;
  Access access;
  std::uint8_t elements = 1;
  std::uint64_t address = 0;
  Finding fault;
};

/// All the accesses of the last instruction have been made.
struct InstructionEnd {};

/// One group of a warp's lanes is at a block barrier. Sent once the whole warp has arrived.
struct BarrierArrival {
  WarpStep step;
  std::uint32_t number = 0;
  std::uint32_t threads = 0;  ///< Zero means all threads that have not exited.
  bool is_aligned = true;     ///< The whole warp must arrive at the same instruction.
};

struct BarrierRelease {
  std::uint32_t resident = 0;
  std::uint32_t number = 0;
  std::uint32_t waiting_warps = 0;  ///< One bit for each warp.
  bool has_count = false;
};

/// Lanes have reached a shuffle, a vote or another collective, each with its member mask.
struct CollectiveArrival {
  WarpStep step;
  std::array<LaneMask, warp_size> masks;
};

/// Everything that these lanes have done so far happens before anything that they do next.
struct WarpSync {
  WarpStep step;
};

struct Fence {
  /// The earlier accesses that a fence releases.
  enum class Orders : std::uint8_t { Everything, MbarrierInits, SharedMemory };

  WarpStep step;
  MemoryScope scope = MemoryScope::Gpu;
  bool releases = true;
  bool acquires = true;
  Orders orders = Orders::Everything;
};

struct ProxyFence {
  WarpStep step;
  Proxy proxy = Proxy::Async;
  Space space = Space::Generic;  ///< The only one that it orders, unless it is generic.
};

/// The lanes have waited for the launch that this one depends on.
struct DependencyWait {
  WarpStep step;
};

/// The block lets the launch that depends on this one begin.
struct DependentsTrigger {
  WarpStep step;
};

/// A warp runs `setmaxnreg`. The event comes again if the warp has to wait.
struct RegisterRequest {
  WarpStep step;
  std::uint32_t held = 0;  ///< For each thread.
  std::uint32_t wanted = 0;
  bool raises = false;  ///< The instruction is an `.inc`.
};

/// Any number that uniquely identifies an mbarrier, or the barrier of a cluster or a warpgroup.
using PhasedBarrierId = std::uint64_t;

/// What the lanes have done so far happens before whatever follows the barrier's current phase.
struct PhaseArrival {
  WarpStep step;
  PhasedBarrierId barrier = 0;
  /// A relaxed arrival orders reads and awaited asynchronous work, but only fenced stores.
  bool is_relaxed = false;
  MemoryScope scope = MemoryScope::Cluster;
  bool is_remote = false;  ///< The barrier is in another block's shared memory.
};

struct PhaseEnd {
  PhasedBarrierId barrier = 0;
};

/// The lanes have observed the end of a phase.
struct PhaseWait {
  WarpStep step;
  PhasedBarrierId barrier = 0;
  bool is_relaxed = false;  ///< It acquires nothing until a fence follows.
  MemoryScope scope = MemoryScope::Cluster;
};

/// Each lane's asynchronous accesses of that kind since its last commit become a group.
struct AsyncCommit {
  WarpStep step;
  Asynchrony kind = Asynchrony::Copy;
};

struct AsyncWait {
  WarpStep step;
  Asynchrony kind = Asynchrony::Copy;
  std::uint32_t max_pending = 0;
  bool awaits_only_reads = false;
};

/// Each lane's earlier asynchronous accesses of that kind complete before the barrier's phase ends.
struct AsyncSignal {
  WarpStep step;
  Asynchrony kind = Asynchrony::Copy;
  PhasedBarrierId barrier = 0;
  bool is_remote = false;
};

}  // namespace ptxstep::ptx
