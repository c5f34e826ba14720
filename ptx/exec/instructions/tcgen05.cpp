// The tcgen05 instructions that allocate tensor memory, move it to and from registers, and wait.

#include "ptx/exec/async/mbarrier.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/matrix/tensor_memory.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

/// Slots: whether to wait, the allocation's address, and the number of columns.
void run_tensor_alloc(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  const auto count = static_cast<std::uint32_t>(uniform_value(op, warp, op.slots[2], 4));
  const std::optional<std::uint32_t> column = try_to_allocate({op, warp, 0}, count);
  warp.set_predicate(op.slots[0], lanes, column ? 0 : lanes);
  warp.set(op.slots[1], 0, column.value_or(0));
}

/// Slots: where to store the allocation's address, and that address.
void run_tensor_alloc_store(const Op& op, Warp& warp, LaneMask /*lanes*/) {
  const Access store{AccessKind::Store, op.modes.space, 4};
  write_unaligned(locate({op, warp, 0}, store, warp.get<std::uint64_t>(op.slots[0], 0)),
                  warp.get<std::uint32_t>(op.slots[1], 0));
}

/// Slots: the address, and the number of columns.
void run_tensor_dealloc(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  deallocate({op, warp, 0}, TensorCell::at(warp.get<std::uint32_t>(op.slots[0], 0)),
             warp.get<std::uint32_t>(op.slots[1], 0));
}

void run_relinquish_permit(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  warp.block->resources.may_allocate = false;
}

/// In a pair, a warp of each block does the same, so each block keeps its own account.
void lower_allocation(Decoder& d, std::size_t action) {
  take_group_size(d);
  take_sync_aligned(d);
  if (action == 0) {
    const Space space = take_shared_or_generic(d);
    d.take_type({Type::B32});
    emit_warp_convergence(d);
    const Slot result = next_whole_address(d, space);
    const Slot address = d.temporary(Type::U32);
    d.emit_claim(run_tensor_alloc, {address, d.source(Type::U32)}, Resource::TensorMemory);
    d.emit(run_tensor_alloc_store, {result, address}, {.space = space});
  } else if (action == 1) {
    d.take_type({Type::B32});
    emit_warp_convergence(d);
    d.emit(run_tensor_dealloc, {d.source(Type::B32), d.source(Type::U32)});
  } else {
    emit_warp_convergence(d);
    d.emit(run_relinquish_permit, {});
  }
}

/// The shapes in which a warp moves cells, named by their lanes and the bits of each lane.
enum class MoveShape : std::uint8_t { S32x32, S16x32Twice, S16x64, S16x128, S16x256 };

/// The cell that one register of one thread stands for, counted from the instruction's address.
TensorCell cell_of(MoveShape shape, unsigned thread, unsigned r) {
  switch (shape) {
    case MoveShape::S32x32:
      return {thread, r};
    case MoveShape::S16x32Twice:
      return {thread % 16, r};
    case MoveShape::S16x64:
      return {thread / 4 + thread % 2 * 8, 2 * r + thread / 2 % 2};
    case MoveShape::S16x128:
      return {thread / 4 + r % 2 * 8, r / 2 * 4 + thread % 4};
    default:
      return {thread / 4 + r / 2 % 2 * 8, r / 4 * 8 + thread % 4 * 2 + r % 2};
  }
}

/// The first slot is the address. `modes.count` is 2 if a register holds the low halves of two
/// cells, and `offset` is the column at which the second half of the warp starts.
template <AccessKind Kind>
void run_tensor_move(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  constexpr bool loads = Kind == AccessKind::Load;
  const unsigned parts = op.modes.count;
  const std::uint32_t size = tensor_cell_bytes / parts;
  const Access access{Kind, Space::Shared, loads ? size : tensor_cell_bytes,
                      loads ? Asynchrony::None : Asynchrony::TensorStore};
  const TensorCell first =
      TensorCell::at(static_cast<std::uint32_t>(uniform_value(op, warp, op.slots[0], 4)));
  const std::vector<Slot>& registers = operands_of(op, warp).d.slots;
  for (unsigned i = 0; i < registers.size() * parts; ++i) {
    std::array<TensorCell, warp_size> cells;
    for (unsigned thread = 0; thread < warp_size; ++thread) {
      const TensorCell cell = cell_of(op.modes.variant_as<MoveShape>(), thread, i / parts);
      const auto split = static_cast<std::uint32_t>(thread / 16 * op.offset);
      cells[thread] = first.plus(cell.lane, cell.column * parts + i % parts + split);
    }
    std::byte* held = warp.at(registers[i / parts]) + std::size_t{i % parts} * size;
    for (std::byte* cell : locate_warps_cells(op, warp, access, cells)) {
      std::memcpy(loads ? held : cell, loads ? cell : held, size);
      held += tensor_cell_bytes;
    }
  }
}

void lower_tensor_move(Decoder& d, bool loads) {
  using enum Modifier;
  take_sync_aligned(d);
  const auto shape = static_cast<MoveShape>(
      d.take_one_of({Lanes32x32b, Lanes16x32bx2, Lanes16x64b, Lanes16x128b, Lanes16x256b}));
  std::size_t count = std::size_t{1} << d.take_one_of({X1, X2, X4, X8, X16, X32, X64, X128});
  count *= std::array{1U, 1U, 1U, 2U, 4U}.at(static_cast<std::size_t>(shape));
  Modes modes{.count = static_cast<std::uint8_t>(d.take(loads ? Pack16 : Unpack16) ? 2 : 1)};
  modes.set_variant(shape);
  d.take_type({Type::B32});
  emit_warp_convergence(d);

  Operands operands;
  operands.d.element = Element::S32;
  if (loads) {
    take_destinations(d, operands.d, count);
  }
  const Slot address = next_tensor_address(d);
  const std::int64_t split =
      shape == MoveShape::S16x32Twice ? next_constant(d, 0, tensor_memory_columns) : 0;
  if (!loads) {
    take_sources(d, operands.d, count);
  }
  Op& op = d.emit(loads ? run_tensor_move<AccessKind::Load> : run_tensor_move<AccessKind::Store>,
                  {address}, modes);
  op.offset = static_cast<std::uint64_t>(split);
  op.target = keep_operands(d, std::move(operands));
}

/// Slots: the mbarrier, and a mask of blocks if `target` is 1.
void run_tensor_commit(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const auto mask =
        op.target != 0 ? std::optional(warp.get<std::uint16_t>(op.slots[1], lane)) : std::nullopt;
    const auto address = warp.get<std::uint64_t>(op.slots[0], lane);
    for_each_recipient(mask, address, address, [&](std::uint64_t /*to*/, std::uint64_t mbarrier) {
      Mbarrier barrier({op, warp, lane}, Space::Shared, mbarrier);
      barrier.release_when_done(Asynchrony::Pipelined);
      // The products cannot end before the thread issues them, so this releases its reads too.
      barrier.release();
      barrier.arrive(1);
    });
  }
}

void lower_tensor_commit(Decoder& d) {
  take_group_size(d);
  d.take_one_of({Modifier::MbarrierArriveOne});
  const bool multicasts = d.take(Modifier::MulticastCluster);
  const Space space = take_shared_or_generic(d);
  d.take_type({Type::B64});
  const Slot mbarrier = next_whole_address(d, space);
  d.emit(run_tensor_commit, {mbarrier, multicasts ? d.source(Type::B16) : Slot{}}).target =
      multicasts ? 1 : 0;
}

void lower_tensor_wait(Decoder& d, bool is_for_stores) {
  take_sync_aligned(d);
  emit_warp_convergence(d);
  d.emit(require_whole_warp, {});
  if (is_for_stores) {
    lower_commit_group(d, Asynchrony::TensorStore);
    lower_wait_group(d, Asynchrony::TensorStore, 0);
  }
}

}  // namespace
}  // namespace matrix

void lower_tcgen05(Decoder& d) {
  using enum Modifier;
  d.kernel().output().uses_tensor_memory = true;
  if (const auto action = d.take_any({Alloc, Dealloc, RelinquishAllocPermit})) {
    matrix::lower_allocation(d, *action);
  } else if (const auto move = d.take_any({Ld, St})) {
    matrix::lower_tensor_move(d, move == 0);
  } else if (const auto wait = d.take_any({WaitLd, WaitSt})) {
    matrix::lower_tensor_wait(d, wait == 1);
  } else if (d.take(Commit)) {
    matrix::lower_tensor_commit(d);
  } else if (d.take(Mma)) {
    lower_tcgen05_mma(d);
  } else if (d.take(Cp)) {
    lower_tcgen05_cp(d);
  } else {
    matrix::require_form(d, d.take_any({FenceBeforeThreadSync, FenceAfterThreadSync}).has_value());
    d.emit(do_nothing, {});
  }
}

}  // namespace ptxstep::ptx
