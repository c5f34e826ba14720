#pragma once

// What a launch did, as values that say nothing of who ran it. A view in one lasts until the
// instruction ends.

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
  /// A small number for a block while it runs. A later block takes it over.
  std::uint32_t resident = 0;
  std::uint32_t threads = 0;
  std::uint32_t cluster_size = 1;
  ByteRange shared;  ///< The addresses that the program may use.
  /// The phased barriers that start afresh with it.
  std::array<ByteRange, 3> own_barriers;
};

struct ThreadExit {
  WarpStep step;
};

struct LaunchEnd {
  bool has_completed = false;  ///< It met no fault.
};

/// What the memory model needs to know of an access, beyond its kind.
struct AccessSemantics {
  Proxy proxy = Proxy::Generic;
  bool is_strong = false;  ///< Atomic, volatile or relaxed.
  bool acquires = false;
  bool spans_blocks = true;  ///< Its scope is wider than its block.
  bool swaps = false;        ///< It is a compare-and-swap.
  bool moves_data = false;   ///< A volatile store, or a volatile load that is not of a flag.
  bool polls = false;        ///< It may be how a thread waits for another.
  bool is_implicit = false;  ///< It is part of a copy, an mbarrier's work or the like.
};

/// The values of a plain store: a register for each element of a vector.
struct StoredValues {
  RegisterFile registers;
  std::span<const Slot> slots;  ///< Empty if they are not known.
  std::uint32_t width = 0;
};

/// What some lanes are about to access, all within one buffer or one block's shared memory.
struct MemoryAccess {
  WarpStep step;
  Access access;  ///< Its space is never generic.
  AccessSemantics semantics;
  std::uint8_t elements = 1;    ///< Of a vector.
  bool is_consecutive = false;  ///< All lanes are on, and they fill the range in order.
  std::uint32_t owner = 0;      ///< The resident block whose shared memory it is.
  /// The lanes that leave memory as it was. It is known only of polls and volatile stores.
  LaneMask idle_lanes = 0;
  std::uint64_t length = 0;  ///< For each lane.
  std::uint64_t buffer = 0;  ///< In global memory, the address from which offsets count.
  std::uint64_t first_offset = 0;
  ByteRange range;  ///< Holds the offsets of all the bytes.
  /// The memory itself, from offset 0. It shows what was written once the instruction has ended.
  std::byte* contents = nullptr;
  StoredValues stored;
  std::array<std::int32_t, warp_size> distances;  ///< From `first_offset`.

  bool is_global() const { return home_of(access.space) == Space::Global; }
  bool is_shared() const { return access.space == Space::Shared; }
  bool writes() const { return access.kind != AccessKind::Load; }
  std::uint64_t offset(unsigned lane) const {
    return first_offset + static_cast<std::uint64_t>(distances[lane]);
  }
  /// In its own space.
  std::uint64_t address(unsigned lane) const { return buffer + offset(lane); }
};

/// One lane's access that would stop a GPU, and that the launch has gone on past.
struct FaultyAccess {
  WarpStep step;
  Access access;
  std::uint8_t elements = 1;
  std::uint64_t address = 0;
  Finding fault;
};

/// All the accesses of the last instruction have been made.
struct InstructionEnd {};

/// One group of a warp's lanes has come to a barrier of its block, and so have all its other lanes.
struct BarrierArrival {
  WarpStep step;
  std::uint32_t number = 0;
  std::uint32_t threads = 0;  ///< Zero for all that have not exited.
  bool is_aligned = true;     ///< The whole warp must come to the same instruction.
};

struct BarrierRelease {
  std::uint32_t resident = 0;
  std::uint32_t number = 0;
  std::uint32_t waiting_warps = 0;  ///< One bit each.
  bool has_count = false;
};

/// Lanes have come to a shuffle, a vote or the like, each with the mask of those that it waits for.
struct CollectiveArrival {
  WarpStep step;
  std::array<LaneMask, warp_size> masks;
};

/// What each of these lanes did so far comes before what any of them does next.
struct WarpSync {
  WarpStep step;
};

/// A fence, or the first half of a release.
struct Fence {
  WarpStep step;
  bool spans_blocks = true;
};

struct ProxyFence {
  WarpStep step;
  Proxy proxy = Proxy::Async;
};

/// An mbarrier, or the barrier of a cluster or a warpgroup, by any number that is its own.
using PhasedBarrierId = std::uint64_t;

/// What the lanes did so far comes before whatever follows the barrier's present phase.
struct PhaseArrival {
  WarpStep step;
  PhasedBarrierId barrier = 0;
  /// It says that reads and awaited work are done, and hands on only the stores that were fenced.
  bool is_relaxed = false;
  bool spans_blocks = false;
};

struct PhaseEnd {
  PhasedBarrierId barrier = 0;
};

/// The lanes have seen a phase end.
struct PhaseWait {
  WarpStep step;
  PhasedBarrierId barrier = 0;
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

/// Each lane's asynchronous accesses of that kind so far end before the barrier's phase does.
struct AsyncSignal {
  WarpStep step;
  Asynchrony kind = Asynchrony::Copy;
  PhasedBarrierId barrier = 0;
};

}  // namespace ptxstep::ptx
