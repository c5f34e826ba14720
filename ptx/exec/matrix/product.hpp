#pragma once

#include <cstdint>
#include <vector>

#include "ptx/exec/matrix/element.hpp"
#include "ptx/exec/program/gpu_model.hpp"

// D = A × B + C for one warp, as a pure function of the matrices.

namespace ptxstep::ptx::matrix {

/// The bits of a matrix's elements, line after line.
using Cells = std::vector<std::uint64_t>;

/// How a sum is formed. Where a GPU lacks an instruction, this follows ptxas's emulation of it.
enum class Summation : std::uint8_t {
  Fused,            ///< On the tensor cores, in steps of Product::fused_terms.
  WidenedFp8,       ///< As two f16 products from zero, to which C is then added.
  ScaledFp4,        ///< Exactly, and then truncated.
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
  TensorAdder adder{};
  /// With block scaling, each line is cut into this many blocks, and each has a scale of its own.
  unsigned scaled_blocks = 0;
  bool has_e4m3_scales = false;  ///< Otherwise they are ue8m0.
};

/// On Ada and in wgmma, a sum of fp8 products keeps only this many bits.
constexpr int fp8_adder_bits = 13;

/// Sets the adder, and the products in each of its steps, as that GPU has them.
void use_tensor_cores(Product& product, const GpuModel& model);

struct Matrices {
  Cells a;
  Cells b;
  Cells sums;  ///< C by rows, and afterwards D.
  /// For each cell of a sparse A, the place in B's lines that it multiplies.
  std::vector<std::uint8_t> positions;
  Cells a_scales{};  ///< Line after line.
  Cells b_scales{};
};

void negate(Cells& cells, Element element);

void multiply_and_add(const Product& product, Matrices& matrices);

}  // namespace ptxstep::ptx::matrix
