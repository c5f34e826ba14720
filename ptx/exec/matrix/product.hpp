#pragma once

#include <cstdint>
#include <vector>

#include "ptx/exec/matrix/element.hpp"

// D = A × B + C for one warp, as a pure function of the matrices.

namespace ptxstep::ptx::matrix {

/// The bits of a matrix's elements, line after line.
using Cells = std::vector<std::uint64_t>;

/// How a sum is formed. Where an H100 lacks an instruction, this follows ptxas's emulation of it.
enum class Summation : std::uint8_t {
  Fused,            ///< On the tensor cores, in steps of Product::fused_terms.
  WidenedFp8,       ///< As two f16 products from zero, to which C is then added.
  SinglePrecision,  ///< With ordinary f32 arithmetic.
  DoublePrecision,
  Wrapping,
  Saturating,
  CountAnd,
  CountXor,
};

/// A line means a row of A or a column of B. Lengths are in cells.
struct Product {
  Element a = Element::F16;
  Element b = Element::F16;
  Element c = Element::F32;
  Element d = Element::F32;
  unsigned rows = 0;
  unsigned columns = 0;
  unsigned terms = 0;  ///< The length of A's lines.
  unsigned depth = 0;  ///< The length of B's lines, which is greater if A is sparse.
  Summation summation = Summation::Fused;
  unsigned fused_terms = 0;
  Rounding rounding = Rounding::NearestEven;  ///< Used only for f64.
};

struct Matrices {
  Cells a;
  Cells b;
  Cells sums;  ///< C by rows, and afterwards D.
  /// For each cell of a sparse A, the place in B's lines that it multiplies.
  std::vector<std::uint8_t> positions;
};

void multiply_and_add(const Product& product, Matrices& matrices);

}  // namespace ptxstep::ptx::matrix
