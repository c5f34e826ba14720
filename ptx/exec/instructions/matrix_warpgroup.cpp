// wgmma and setmaxnreg. Each of a warpgroup's four warps computes its own 16 rows, synchronously.

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/resources.hpp"
#include "ptx/exec/matrix/shared_matrix.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

constexpr unsigned rows_per_warp = 16;
constexpr unsigned warps_per_group = 4;

/// Slots: the descriptors of A and B, and whether to add to D.
void run_wgmma(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  const Operands& operands = operands_of(op, warp);
  const Product& product = operands.product;
  const auto read_shared = [&](Slot descriptor, const SharedMatrix& matrix) {
    return read_shared_matrix({op, warp, 0}, uniform_value(op, warp, descriptor, 8), matrix);
  };
  Matrices matrices;
  matrices.a =
      operands.a.slots.empty()
          ? read_shared(op.slots[0], {product.a, warp.index % warps_per_group * rows_per_warp,
                                      rows_per_warp, product.terms, operands.transposes_a})
          : read_fragment(warp, operands.a);
  matrices.b = read_shared(op.slots[1],
                           {product.b, 0, product.columns, product.depth, operands.transposes_b});
  matrices.sums = uniform_value(op, warp, op.slots[2], 0) != 0 ? read_fragment(warp, operands.d)
                                                               : Cells(operands.d.cell_count());
  if (operands.metadata) {
    matrices.positions = read_positions({op, warp, 0}, product, *operands.metadata);
  }
  if (operands.negates) {
    negate(matrices.a, product.a);
  }
  multiply_and_add(product, matrices);
  write_fragment(warp, operands.d, matrices.sums);
}

void run_wgmma_commit(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  if (Observer* observer = observer_of(warp)) {
    for (const unsigned lane : Lanes(lanes)) {
      observer->commit_group({op, warp, lane}, Asynchrony::Matrix);
    }
  }
}

std::uint32_t warpgroup_barrier(const Warp& warp) {
  return named_barrier_count + warp.index / warps_per_group;
}

/// Leaves the number of the warpgroup's barrier in the first slot.
void run_wgmma_wait(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  Observer* observer = observer_of(warp);
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[0], lane, warpgroup_barrier(warp));
    if (observer != nullptr) {
      observer->wait_for_groups({op, warp, lane}, Asynchrony::Matrix, op.target);
      observer->arrive({op, warp, lane}, &warp.block->barriers[warpgroup_barrier(warp)]);
    }
  }
}

void run_warpgroup_departure(const Op& op, Warp& warp, LaneMask lanes) {
  if (Observer* observer = observer_of(warp)) {
    for (const unsigned lane : Lanes(lanes)) {
      observer->wait_for_phase({op, warp, lane}, &warp.block->barriers[warpgroup_barrier(warp)]);
    }
  }
}

/// After this wait, one thread may release a buffer that all four warps read. So the wait is a
/// barrier for the whole warpgroup.
void lower_wgmma_wait(Decoder& d) {
  const auto max_pending = static_cast<std::uint32_t>(next_constant(d, 0, INT32_MAX));
  const Slot barrier = d.temporary(Type::U32);
  const Slot threads = d.constant(Type::U32, std::uint64_t{warps_per_group} * warp_size);
  emit_warp_convergence(d);
  d.emit(run_wgmma_wait, {barrier}).target = max_pending;
  d.emit(Flow::Barrier, {barrier, threads}).modes.set_variant(BarrierKind::Warpgroup);
  d.emit(run_warpgroup_departure, {});
}

void run_setmaxnreg(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  if (Observer* observer = observer_of(warp)) {
    observer->request_registers({op, warp, 0}, op.target);
  }
  warp.set_predicate(op.slots[0], lanes, try_to_set_register_count(warp, op.target) ? 0 : lanes);
}

bool is_wgmma_shape(Shape shape, const Product& product) {
  const unsigned column_step = is_integer(product.a) && shape.n > 32 ? 16 : 8;
  return shape.m == warps_per_group * rows_per_warp && shape.n % column_step == 0 &&
         product.terms * cell_bits(product.a) == 256 && bits_of(product.a) != 4 &&
         !is_below_fp8(product.a) && !is_below_fp8(product.b) && product.a != Element::F64 &&
         product.summation != Summation::CountXor;
}

bool next_is_minus_one(Decoder& d) {
  const std::int64_t scale = next_constant(d, -1, 1);
  if (scale == 0) {
    d.invalid("a scale must be 1 or -1");
  }
  return scale < 0;
}

void lower_wgmma_product(Decoder& d) {
  const bool is_sparse = d.take(Modifier::Sp);
  const Shape shape = take_shape(d);
  std::vector<Element> types = take_elements(d, 3);
  types.push_back(types.front());
  Operands operands{take_product(d, shape, types, is_sparse)};
  Product& product = operands.product;
  require_form(d, is_wgmma_shape(shape, product));
  product.rows = rows_per_warp;
  if (is_fp8(product.a)) {
    product.adder.fraction_bits = fp8_adder_bits;
  }

  operands.d = tiled_fragment(product.d, sum_tiling(product.rows, product.columns));
  const std::vector<Operand> sums = next_elements(d, operands.d.register_count());
  bind_destinations(d, operands.d, sums);
  Slot a = 0;
  if (coming_operand(d).kind == Operand::Kind::Vector) {
    operands.a = tiled_fragment(product.a, factor_tiling(product.a, product.rows, product.terms));
    take_sources(d, operands.a);
  } else {
    a = d.source(Type::B64);
  }
  const Slot b = d.source(Type::B64);
  if (is_sparse) {
    operands.metadata = next_metadata(d, product);
  }
  const Slot adds = d.source(Type::Pred);
  if (adds != false_slot) {
    operands.c.element = product.c;
    bind_sources(d, operands.c, sums);
  }
  if (!is_integer(product.a)) {
    const bool negates_a = next_is_minus_one(d);
    operands.negates = negates_a != next_is_minus_one(d);
  }
  if (bits_of(product.a) == 16) {
    operands.transposes_a = operands.a.slots.empty() && next_constant(d, 0, 1) != 0;
    operands.transposes_b = next_constant(d, 0, 1) != 0;
  }
  emit_warp_convergence(d);
  d.emit(run_wgmma, {a, b, adds}).target = keep_operands(d, std::move(operands));
}

}  // namespace
}  // namespace matrix

void lower_wgmma(Decoder& d) {
  matrix::take_sync_aligned(d);
  if (d.take(Modifier::MmaAsync)) {
    matrix::lower_wgmma_product(d);
  } else if (d.take(Modifier::WaitGroup)) {
    matrix::lower_wgmma_wait(d);
  } else {
    const bool commits = d.take_one_of({Modifier::Fence, Modifier::CommitGroup}) == 1;
    matrix::emit_warp_convergence(d);
    d.emit(commits ? matrix::run_wgmma_commit : matrix::require_whole_warp, {});
  }
}

void lower_setmaxnreg(Decoder& d) {
  d.take_one_of({Modifier::Inc, Modifier::Dec});
  matrix::take_sync_aligned(d);
  d.take_type({Type::U32});
  const auto count = static_cast<std::uint32_t>(matrix::next_constant(d, 24, 256));
  if (count % 8 != 0) {
    d.invalid("the count must be a multiple of 8");
  }
  matrix::emit_warp_convergence(d);
  if (d.kernel().output().registers_at_entry == 0) {
    // ptxas ignores the instruction then.
    d.emit(matrix::require_whole_warp, {});
  } else {
    d.emit_claim(matrix::run_setmaxnreg, {}, Resource::Registers).target = count;
  }
}

}  // namespace ptxstep::ptx
