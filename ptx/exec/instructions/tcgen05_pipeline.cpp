// tcgen05.mma and tcgen05.cp, which one thread issues. On the CPU they take effect at once.

#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/matrix/shared_matrix.hpp"
#include "ptx/exec/matrix/tensor_product.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

/// Slots: D, A, B, the instruction descriptor, whether to add to D, and the scales of A and B.
/// `modes.count` is the group's size, and `offset` is how often D is halved. The operands' `c`
/// holds the masks of disabled lanes, and their `a` has a slot if A is in tensor memory.
void run_tensor_mma(const Op& op, Warp& warp, LaneMask lanes) {
  const Operands& operands = operands_of(op, warp);
  for (const unsigned lane : Lanes(lanes)) {
    const auto word = [&](Slot slot) { return warp.get<std::uint32_t>(slot, lane); };
    TensorProduct product{.kind = op.modes.variant_as<ProductKind>(),
                          .group_size = op.modes.count,
                          .descriptor = word(op.slots[3]),
                          .d = TensorCell::at(word(op.slots[0])),
                          .b_descriptor = warp.get<std::uint64_t>(op.slots[2], lane),
                          .adds = (warp.predicate(op.slots[4]) >> lane & 1U) != 0,
                          .halvings = static_cast<int>(op.offset),
                          .scaled_blocks = operands.product.scaled_blocks,
                          .a_scales = TensorCell::at(word(op.slots[5])),
                          .b_scales = TensorCell::at(word(op.slots[6]))};
    if (operands.a.slots.empty()) {
      product.a_descriptor = warp.get<std::uint64_t>(op.slots[1], lane);
    } else {
      product.a_cell = TensorCell::at(word(op.slots[1]));
    }
    std::ranges::transform(operands.c.slots, product.disabled_lanes.begin(), word);
    run_tensor_product({op, warp, lane}, product);
  }
}

/// Which rows of a matrix in shared memory the partitions of tensor memory get.
enum class CopyShape : std::uint8_t { Wide, Narrow, ToEvenAndOdd, ToLowAndHigh, ToAll };

/// Slots: the destination, and the source's descriptor. `modes.count` is the group's size.
void run_tensor_copy(const Op& op, Warp& warp, LaneMask lanes) {
  constexpr Access read{AccessKind::Load, Space::Shared, bulk_piece_bytes, Asynchrony::Pipelined};
  constexpr Access write{AccessKind::Store, Space::Shared, tensor_cell_bytes,
                         Asynchrony::Pipelined};
  const unsigned row_bytes = op.modes.variant_as<CopyShape>() == CopyShape::Wide ? 32 : 16;
  const auto copy_row = [&](const Site& site, BlockState& block, unsigned row, TensorCell to) {
    const auto descriptor = warp.get<std::uint64_t>(op.slots[1], site.lane);
    for (unsigned piece = 0; piece < row_bytes; piece += bulk_piece_bytes) {
      const std::byte* from = locate(
          site, read,
          in_block_of_rank(address_in_matrix(descriptor, row, piece, false), block.cluster_rank));
      for (unsigned at = 0; at < bulk_piece_bytes; at += tensor_cell_bytes, ++to.column) {
        copy_located(site, locate_cells(site, block, write, to, 1), from + at, tensor_cell_bytes);
      }
    }
  };
  for (const unsigned thread : Lanes(lanes)) {
    const Site site{op, warp, thread};
    const TensorCell first = TensorCell::at(warp.get<std::uint32_t>(op.slots[0], thread));
    for (BlockState& block : blocks_of_group(site, op.modes.count)) {
      for (unsigned lane = 0; lane < tensor_memory_lanes; ++lane) {
        const unsigned partition = lane / warp_size;
        const unsigned band =
            std::array{partition, partition, partition % 2, partition / 2, 0U}.at(op.modes.variant);
        copy_row(site, block, band * warp_size + lane % warp_size, first.plus(lane, 0));
      }
    }
  }
}

}  // namespace
}  // namespace matrix

void lower_tcgen05_mma(Decoder& d) {
  using enum Modifier;
  using matrix::ProductKind;
  Modes modes{.count = static_cast<std::uint8_t>(matrix::take_group_size(d))};
  const auto kind = static_cast<ProductKind>(
      d.take_one_of({KindF16, KindTF32, KindF8F6F4, KindI8, KindMxF8F6F4, KindMxF4, KindMxF4NvF4}));
  modes.set_variant(kind);
  matrix::Operands operands;
  const bool is_scaled = kind >= ProductKind::MxF8F6F4;
  if (is_scaled) {
    operands.product.scaled_blocks = matrix::take_scaled_blocks(d, kind != ProductKind::MxF8F6F4);
  }
  // These only let the tensor cores keep a copy of A.
  d.take_any({CollectorFill, CollectorUse, CollectorLastUse, CollectorDiscard});
  if (kind != ProductKind::I8) {
    d.note_evidence("tcgen05.mma", Evidence::IsaAlone);
  }

  const Slot sums = matrix::next_tensor_address(d);
  if (matrix::coming_operand(d).kind == Operand::Kind::Address) {
    operands.a.slots = {matrix::next_tensor_address(d)};
  }
  const Slot a = operands.a.slots.empty() ? d.source(Type::B64) : operands.a.slots.front();
  const Slot b = d.source(Type::B64);
  const Slot descriptor = d.source(Type::B32);
  const Slot a_scales = is_scaled ? matrix::next_tensor_address(d) : descriptor;
  const Slot b_scales = is_scaled ? matrix::next_tensor_address(d) : descriptor;
  if (matrix::coming_operand(d).kind == Operand::Kind::Vector) {
    operands.c.element = matrix::Element::S32;
    take_sources(d, operands.c, std::size_t{partition_count} * modes.count);
  }
  const Slot adds = d.source(Type::Pred);
  const bool may_halve = kind <= ProductKind::TF32 && d.operands_left() != 0;
  const std::int64_t halvings = may_halve ? matrix::next_constant(d, 0, 15) : 0;
  Op& op =
      d.emit(matrix::run_tensor_mma, {sums, a, b, descriptor, adds, a_scales, b_scales}, modes);
  op.offset = static_cast<std::uint64_t>(halvings);
  op.target = keep_operands(d, std::move(operands));
}

void lower_tcgen05_cp(Decoder& d) {
  using enum Modifier;
  Modes modes{.count = static_cast<std::uint8_t>(matrix::take_group_size(d))};
  if (d.take(Lanes64x128b)) {
    modes.set_variant(d.take_one_of({Warps02And13, Warps01And23}) == 0
                          ? matrix::CopyShape::ToEvenAndOdd
                          : matrix::CopyShape::ToLowAndHigh);
  } else if (d.take(Lanes32x128b)) {
    d.take_one_of({WarpsAll});
    modes.set_variant(matrix::CopyShape::ToAll);
  } else {
    modes.set_variant(d.take_one_of({Lanes128x256b, Lanes128x128b}));
  }
  const Slot destination = matrix::next_tensor_address(d);
  d.emit(matrix::run_tensor_copy, {destination, d.source(Type::B64)}, modes);
}

}  // namespace ptxstep::ptx
