// The functions that NVIDIA's Sanitizer API calls from a kernel's machine code, before each
// instruction of their kind. NVRTC compiles them for the GPU at hand.

#include "patch_call.cuh"

using namespace ptxstep::patch;

// The Sanitizer API's kinds of operation on an mbarrier.
constexpr U32 first_arrival_kind = 2;
constexpr U32 wait_kind = 6;

#define PATCH extern "C" __device__ __noinline__ __attribute__((used)) int

PATCH on_block_enter(void* data, U64 pc) {
  const Call call(data, pc);
  call.enter_block();
  return call.end();
}

PATCH on_block_exit(void* data, U64 pc) {
  const Call call(data, pc);
  call.leave_block();
  return call.end();
}

PATCH on_global(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end((flags & prefetches) == 0 &&
                  call.on_global(access_of(Space::Global, number_of(address), size, flags, value)));
}

PATCH on_shared(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end(call.on_shared(access_of(Space::Shared, number_of(address), size, flags, value)));
}

// These stand for the last two in PatchSet::Accesses. They only raise a doubt, which a run with all
// the patches then settles, so they have no registers to save.

PATCH screen_global(void* data, U64, void* pointer, U32 size, U32 flags, const void* value) {
  State& state = *static_cast<State*>(data);
  const U32 active = __activemask();
  const U32 uses = uses_of(number_of(pointer), size, direction_of(flags, value));
  const U64 address = number_of(pointer);
  if ((flags & prefetches) == 0) {
    Range& range = *range_before(state, address);
    if (address < range.begin || address >= range.end || size > range.end - address ||
        (address & (size - 1)) != 0) {
      state.has_doubts = 1;
    }
    set_bits(range.uses, uses);
  }
  __syncwarp(active);
  return go_on;
}

PATCH screen_shared(void* data, U64, void* pointer, U32 size, U32, const void*) {
  State& state = *static_cast<State*>(data);
  const U32 address = number_of(pointer) & shared_offset_mask;
  if ((address + size > state.shared_end) | ((address & (size - 1)) != 0)) {
    state.has_doubts = 1;
  }
  return go_on;
}

PATCH on_remote(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  set_bits(call.state().has_remote_accesses, 1);
  return call.end(call.check_shared(
      access_of(Space::Shared, number_of(address) & shared_offset_mask, size, flags, value)));
}

PATCH on_local(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end(call.on_local(access_of(Space::Local, number_of(address), size, flags, value)));
}

/// Only the lanes that give a row's address access memory. Their registers hold other rows' values.
PATCH on_matrix(void* data, U64 pc, U32 address, U32 size, U32 flags, U32 count, const void*) {
  const Call whole(data, pc);
  const bool is_store = (flags & writes) != 0;
  const Call rows = whole.only(Call::lane() < 8 * count);
  const Event event{.kind = is_store ? EventKind::MatrixStore : EventKind::SharedAccess, .a = size};
  return whole.end(
      Call::lane() < 8 * count &&
      rows.on_shared(
          range_access(Space::Shared, is_store ? Direction::Store : Direction::Load, address, size),
          event));
}

PATCH on_copy(void* data, U64 pc, void* source, U32 destination, U32 size) {
  const Call call(data, pc);
  const Call reading = call.only(source != nullptr);
  // A copy may read fewer bytes than it writes, and the callback does not say how many.
  Access read = range_access(Space::Global, Direction::Load, number_of(source), size);
  read.used = 1;
  const bool is_bad = source != nullptr && reading.on_global(read);
  const Access write = range_access(Space::Shared, Direction::Store, destination, size);
  return call.end(call.on_shared(write, {.kind = EventKind::CopyToShared, .a = size}) || is_bad);
}

PATCH on_copy_commit(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({EventKind::CopyCommit});
  return call.end();
}

PATCH on_copy_wait(void* data, U64 pc, U32 groups) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::CopyWait, .a = groups});
  return call.end();
}

PATCH on_copy_signal(void* data, U64 pc, U32 barrier) {
  const Call call(data, pc);
  call.synchronise_by_value({.kind = EventKind::CopySignal, .b = barrier & shared_offset_mask});
  return call.end();
}

PATCH on_bulk_load(void* data, U64 pc, U64 source, U32 destination, U32 barrier, U32 pieces, U32) {
  const Call call(data, pc);
  const U32 size = 16 * (pieces & 0xFFFFU);
  if (size == 0) {
    return call.end();
  }
  const bool is_bad = call.on_global(range_access(Space::Global, Direction::Load, source, size));
  const Event event{
      .kind = EventKind::BulkCopyToShared, .a = size, .b = barrier & shared_offset_mask};
  return call.end(
      call.on_shared(range_access(Space::Shared, Direction::Store, destination, size), event) ||
      is_bad);
}

template <Direction direction>
INLINE int on_bulk_write(const Call& call, U64 destination, U32 source, U32 pieces) {
  const U32 size = 16 * pieces;
  return call.end(size != 0 &&
                  (call.on_global(range_access(Space::Global, direction, destination, size)) |
                   call.check_shared(range_access(Space::Shared, Direction::Load, source, size))));
}

PATCH on_bulk_store(void* data, U64 pc, U64 destination, U32 source, U32 pieces) {
  return on_bulk_write<Direction::Store>(Call(data, pc), destination, source, pieces);
}

PATCH on_bulk_reduction(void* data, U64 pc, U64 destination, U32 source, U32 pieces) {
  return on_bulk_write<Direction::Atomic>(Call(data, pc), destination, source, pieces);
}

PATCH on_barrier(void* data, U64 pc, U32 number, U32 threads, U32 flags) {
  const Call call(data, pc);
  call.compare_counts(number, threads);
  call.synchronise({.kind = EventKind::Barrier, .a = number, .b = threads, .c = flags & 1U});
  return call.end();
}

PATCH on_warp_sync(void* data, U64 pc, U32 mask) {
  const Call call(data, pc);
  call.synchronise_by_value({.kind = EventKind::WarpSync, .a = mask});
  return call.end();
}

/// It is called before an arrival, and after a wait that has succeeded.
PATCH on_mbarrier(void* data, U64 pc, void* barrier, U32 kind, U32) {
  const Call call(data, pc);
  const U32 address = number_of(barrier) & shared_offset_mask;
  if (kind >= first_arrival_kind && kind < wait_kind) {
    call.synchronise_by_value({.kind = EventKind::PhaseArrival, .b = address});
  } else if (kind == wait_kind) {
    call.synchronise_by_value({.kind = EventKind::PhaseWait, .b = address}, false);
  }
  return call.end();
}

PATCH on_cluster_arrival(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::PhaseArrival, .b = cluster_barrier});
  return call.end();
}

PATCH on_cluster_wait(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::PhaseWait, .b = cluster_barrier});
  return call.end();
}
