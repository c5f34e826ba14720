#include <algorithm>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

bool is_mma_shape(const Product& product) {
  const unsigned line_bits = product.terms * cell_bits(product.a);
  if (product.columns != 8 || (product.rows != 8 && product.rows != 16)) {
    return false;
  }
  if (product.a == Element::F64) {
    return product.terms == 4 ||
           (product.rows == 16 && (product.terms == 8 || product.terms == 16));
  }
  const bool is_sparse = product.terms != product.depth;
  if (product.rows == 8) {
    return is_integer(product.a) && line_bits == 128 && !is_sparse;
  }
  if (is_below_fp8(product.a) || is_below_fp8(product.b)) {
    return line_bits == 256;
  }
  if (is_sparse && is_fp8(product.a)) {
    return line_bits == 256 && product.d == Element::F32;
  }
  return line_bits == 128 || line_bits == 256;
}

/// Only Ada and the consumer Blackwells have an mma for fp8. For the others, ptxas uses f16.
void choose_fp8_summation(Product& product, int architecture) {
  if (architecture == 89) {
    product.adder.fraction_bits = fp8_adder_bits;
  } else if (architecture < 120) {
    product.summation = Summation::WidenedFp8;
  }
}

Operands tiled_mma(const Product& product) {
  const Tiling sums = sum_tiling(product.rows, product.columns);
  return {product, tiled_fragment(product.a, factor_tiling(product.a, product.rows, product.terms)),
          tiled_fragment(product.b, factor_tiling(product.b, product.columns, product.depth)),
          tiled_fragment(product.c, sums), tiled_fragment(product.d, sums)};
}

Operands quartered_mma(Product product, const std::vector<bool>& is_by_rows) {
  product.rows *= 4;
  product.depth *= 4;
  return {product, quartered_a(is_by_rows[0]), quartered_b(!is_by_rows[1]),
          quartered_sums(product.c), quartered_sums(product.d)};
}

Operands take_mma_form(Decoder& d, bool is_sparse) {
  take_sync_aligned(d);
  const Shape shape = take_shape(d);
  const std::vector<bool> is_by_rows = take_layouts(d, 2);
  using enum Modifier;
  const auto kind = d.take_any({KindF8F6F4, KindMxF8F6F4, KindMxF4, KindMxF4NvF4});
  const bool is_fp4 = kind >= 2;
  std::vector<Element> types = take_elements(d, 4);
  if (is_fp4) {
    std::ranges::replace(types, Element::E2M1, Element::PackedE2M1);
  }
  Product product = take_product(d, shape, types, is_sparse);
  const int architecture = d.kernel().model().architecture;
  if (product.a == Element::F16 && shape == ptx::Shape{8, 8, 4} && !is_sparse && !kind) {
    require_form(d, product.c == product.d || product.d == Element::F32);
    // From Ampere on, the tensor cores lack this shape.
    product.summation = architecture < 80 ? Summation::Fused : Summation::SinglePrecision;
    return quartered_mma(product, is_by_rows);
  }
  require_form(d,
               is_mma_shape(product) && is_by_rows[0] && !is_by_rows[1] && product.c == product.d);
  require_form(d, kind ? !is_integer(product.a) && bits_of(product.a) == (is_fp4 ? 4 : 8)
                       : !is_below_fp8(product.a) && !is_below_fp8(product.b));
  if (kind >= 1) {
    require_form(d, !is_sparse && product.d == Element::F32);
    product.scaled_blocks = take_scaled_blocks(d, is_fp4);
    product.has_e4m3_scales = d.take_one_of({UE8M0, UE4M3}) == 1;
    require_form(d, is_fp4 || !product.has_e4m3_scales);
    product.summation = is_fp4 ? Summation::ScaledFp4 : Summation::Fused;
  } else if (is_fp8(product.a) && is_fp8(product.b)) {
    choose_fp8_summation(product, architecture);
  }
  return tiled_mma(product);
}

/// `data, {byte, lane}`
ScaleSource next_scale_source(Decoder& d) {
  const Slot data = d.source(Type::B32);
  const std::vector<Operand> selectors = next_elements(d, 2);
  return {data, d.source(selectors[0], Type::U16), d.source(selectors[1], Type::U16)};
}

}  // namespace
}  // namespace matrix

void lower_mma(Decoder& d) {
  const bool is_sparse = d.take_any({Modifier::Sp, Modifier::SpOrderedMetadata}).has_value();
  matrix::Operands operands = matrix::take_mma_form(d, is_sparse);
  take_destinations(d, operands.d);
  take_sources(d, operands.a);
  take_sources(d, operands.b);
  take_sources(d, operands.c);
  if (is_sparse) {
    operands.metadata = next_metadata(d, operands.product);
  }
  if (operands.product.scaled_blocks != 0) {
    operands.a_scales = matrix::next_scale_source(d);
    operands.b_scales = matrix::next_scale_source(d);
  }
  emit_product(d, std::move(operands));
}

}  // namespace ptxstep::ptx
