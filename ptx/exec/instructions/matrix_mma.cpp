#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"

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
  if (is_sparse && is_fp8(product.a)) {
    return line_bits == 256 && product.d == Element::F32;
  }
  return line_bits == 128 || line_bits == 256;
}

Operands tiled_mma(Product product) {
  if (is_fp8(product.a)) {
    product.summation = Summation::WidenedFp8;
  }
  const Tiling sums = sum_tiling(product.rows, product.columns);
  return {product, tiled_fragment(product.a, factor_tiling(product.a, product.rows, product.terms)),
          tiled_fragment(product.b, factor_tiling(product.b, product.columns, product.depth)),
          tiled_fragment(product.c, sums), tiled_fragment(product.d, sums)};
}

Operands quartered_mma(Product product, const std::vector<bool>& is_by_rows) {
  product.rows *= 4;
  product.depth *= 4;
  product.summation = Summation::SinglePrecision;
  return {product, quartered_a(is_by_rows[0]), quartered_b(!is_by_rows[1]),
          quartered_sums(product.c), quartered_sums(product.d)};
}

Operands take_mma_form(Decoder& d, bool is_sparse) {
  take_sync_aligned(d);
  const Shape shape = take_shape(d);
  const std::vector<bool> is_by_rows = take_layouts(d, 2);
  const Product product = take_product(d, shape, take_elements(d, 4), is_sparse);
  if (product.a == Element::F16 && shape == Shape{8, 8, 4} && !is_sparse) {
    require_form(d, product.c == product.d || product.d == Element::F32);
    return quartered_mma(product, is_by_rows);
  }
  require_form(d,
               is_mma_shape(product) && is_by_rows[0] && !is_by_rows[1] && product.c == product.d);
  return tiled_mma(product);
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
  emit_product(d, std::move(operands));
}

}  // namespace ptxstep::ptx
