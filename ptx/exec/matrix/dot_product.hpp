#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ptx/exec/matrix/element.hpp"

// The fused dot product of the tensor cores. docs/tensor-cores.md describes it.

namespace ptxstep::ptx::matrix {

/// This many columns are computed together, to suit the host's vector instructions.
constexpr std::size_t strip_width = 8;

/// Numbers as the tensor cores see them: subnormals are not normalised. A zero's exponent is too
/// low to matter, and that of an infinity or a NaN is so high that it shows in any product.
struct Strip {
  std::array<float, strip_width> significands;
  std::array<std::int32_t, strip_width> exponents;
};

/// Unpacks `strip_width` cells, which lie `step` apart, starting at `cells`.
Strip strip_of(const std::uint64_t* cells, std::size_t step, Element element);

/// Multiplies a number of a Strip by a ue8m0.
void scale_number(float& significand, std::int32_t& exponent, std::uint64_t scale);

/// An element of A, and the row of B that it multiplies.
struct Term {
  float significand = 0;
  std::int32_t exponent = 0;
  std::uint32_t row = 0;
};

struct Adder {
  int fraction_bits = 25;     ///< The bits that each addend keeps, below the greatest exponent.
  int least_exponent = -133;  ///< Addends are aligned to no lower exponent than this.
  bool has_f16_sums = false;
};

using StripSums = std::span<std::uint64_t, strip_width>;

/// Adds the terms' exact products to each of `sums`, in one step with one normalisation.
void add_dot_products(const Adder& adder, std::span<const Term> terms, const Strip* rows,
                      StripSums sums);

}  // namespace ptxstep::ptx::matrix
