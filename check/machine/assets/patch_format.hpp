#pragma once

// What the host and the patches in a kernel's machine code share. NVRTC compiles this file too, so
// it includes nothing. All of it lies in one arena on the GPU that starts with a `State`, and a
// field whose name ends in `_at` is an offset in that arena.

namespace ptxstep::patch {

using U32 = unsigned;
using U64 = unsigned long long;

/// What a run does. Several may be combined.
enum Mode : U32 {
  CheckBounds = 1U << 0U,
  /// The launch is known to fault, so a warp ends instead of making a bad access.
  StopBadAccesses = 1U << 1U,
  /// Sums up each block's shared accesses and barriers, so that only one of a kind need be logged.
  HashBlocks = 1U << 2U,
  /// Notes which words of global memory several threads touch.
  FindOwners = 1U << 3U,
  /// Logs the shared accesses and synchronisation of the chosen blocks.
  LogBlocks = 1U << 4U,
  /// Logs all blocks' synchronisation, and their accesses to the words that FindOwners noted.
  LogContended = 1U << 5U,
  FillShared = 1U << 6U,
  /// Logs the chosen blocks' stores and atomics to global memory.
  LogStores = 1U << 7U,
  /// Marks what the chosen blocks read and write.
  MarkFootprint = 1U << 8U,
};

/// Which instructions call patches. Each call costs much more than the instruction.
enum class PatchSet : U32 {
  Accesses,  ///< Only for the mode CheckBounds, with nothing watched.
  Everything,
};

/// The driver maps memory in pages of this size, so nothing else lies in a buffer's own.
constexpr U64 mapping_size = 2U << 20U;

/// Memory that the launch may access.
struct Range {
  U64 begin;
  U64 end;
  U64 owners_at;  ///< A word for each cell, or 0. Cells share words if there are more than words.
  U64 owner_mask;
  U32 cell_shift;
  U32 first_mark;  ///< This mark says that it was written, and the next ones which cells were read.
  /// The patches set this. Its low four bits are those of every access's address and size.
  U32 uses;
  U32 unused;
};
constexpr U32 was_loaded = 1U << 4U;
constexpr U32 was_stored = 1U << 5U;
constexpr U32 had_atomics = 1U << 6U;

enum class Space : U32 { Global, Shared, Local };
enum class Offence : U32 { Outside, Misaligned, Watched, Trap, BarrierCount };
enum class Direction : U32 { Load, Store, Atomic };

/// The lowest thread that committed one offence at one instruction.
struct Site {
  U32 order;  ///< When the site was first met, from 1. It is 0 if the slot is free.
  int pc;     ///< From the kernel's first instruction.
  Offence offence;
  Space space;
  Direction direction;
  U32 size;  ///< For BarrierCount, this thread's count. `address` is then the others'.
  U32 block;
  U32 thread;
  U64 address;
  U64 count;
};
constexpr U32 max_sites = 256;

struct SiteSlot {
  U64 key;
  U64 lowest_thread;  ///< Its complement.
  U64 count;
  U32 lock;
  U32 order;
};

struct Block {
  U64 hash;
  U32 is_chosen;
  U32 fill_state;
};

constexpr U32 barriers_of_a_block = 16;
constexpr U32 warps_of_a_multiprocessor = 64;
constexpr U32 max_multiprocessors = 256;

struct State {
  // The worker sets these two.
  U64 code;
  U64 sites;  ///< In the host's memory, which outlives a fault. A copy of the marks follows.

  U32 modes;
  U32 range_count;
  U64 ranges_at;  ///< In the order of their addresses.
  U64 blocks_at;  ///< If it is 0, all blocks are chosen.
  U64 hashes_at;  ///< One for each thread that can be resident.
  U64 log_at;
  U64 log_capacity;  ///< In words.
  U64 watched;       ///< The address of a byte whose accesses are wanted, or 0.
  U64 traps_at;      ///< The pc of each exit that stands for a trap.
  U64 counts_at;     ///< The first thread count of each barrier of each block, or 0.
  U64 marks_at;
  U32 trap_count;
  U32 mark_count;
  U32 shared_end;
  U32 stack_bytes;
  U32 fill_begin;
  U32 fill_end;
  U32 fill_byte;  ///< For that part of shared memory. The rest gets zeros.

  // The patches set the rest.
  U32 site_count;
  U32 has_doubts;  ///< In PatchSet::Accesses, an access may be bad.
  U32 has_contended_words;
  U32 has_remote_accesses;
  U64 log_used;               ///< It goes on growing once the log is full.
  SiteSlot slots[max_sites];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no <array>.
};

enum class EventKind : U32 {
  SharedAccess,  ///< `a` is the size, `b` the Direction, and `c` the bytes of a load that are used.
  GlobalAccess,  ///< Likewise.
  GlobalStep,    ///< A global access whose address does not matter.
  MatrixStore,   ///< `a` is the size. Its values are not known.
  CopyToShared,  ///< `a` is the size.
  BulkCopyToShared,  ///< `a` is the size, and `b` the mbarrier.
  CopyCommit,
  CopyWait,      ///< `a` is how many groups may still be pending.
  CopySignal,    ///< `b` is the mbarrier.
  Barrier,       ///< `a` is its number, `b` its thread count, and `c` whether it may be unaligned.
  WarpSync,      ///< `a` is the mask.
  PhaseArrival,  ///< `b` is the mbarrier, or `cluster_barrier`.
  PhaseWait,     ///< Likewise.
  Exit,
};
constexpr U32 cluster_barrier = 0xFFFFFF;

/// What some lanes of a warp did. In the log, each lane's address and then the value that it stores
/// follow it.
struct Event {
  EventKind kind;
  int pc;
  U32 block;
  U32 warp;
  U32 lanes;
  U32 a;
  U32 b;
  U32 c;
};

constexpr U32 address_words_of(EventKind kind) {
  if (kind == EventKind::GlobalAccess) {
    return 2;
  }
  return kind == EventKind::SharedAccess || kind == EventKind::MatrixStore ||
                 kind == EventKind::CopyToShared || kind == EventKind::BulkCopyToShared
             ? 1
             : 0;
}

constexpr U32 value_words_of(const Event& event) {
  const bool is_access =
      event.kind == EventKind::SharedAccess || event.kind == EventKind::GlobalAccess;
  return is_access && event.b == static_cast<U32>(Direction::Store) ? (event.a + 3) / 4 : 0;
}

}  // namespace ptxstep::patch
