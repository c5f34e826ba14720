#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "ptx/exec/matrix/element.hpp"

// The fused dot product of an H100's tensor cores. docs/tensor-cores.md describes it.

namespace ptxstep::ptx::matrix {

/// A number as the tensor cores see it: a subnormal one is not normalised. Zeros have an exponent
/// too low to matter, and infinities and NaNs one so high that it shows in any product.
struct Factor {
  float significand = 0;
  std::int32_t exponent = 0;
};

constexpr std::int32_t zero_exponent = -1000;
constexpr std::int32_t not_finite_exponent = 10000;
constexpr float nan_significand = 1.5F;

inline Factor factor_of(std::uint64_t bits, const ElementFacts& facts) {
  const auto [exponent_bits, fraction_bits, has_infinity] = facts.format;
  const auto word = static_cast<std::uint32_t>(bits) >>
                    (static_cast<int>(facts.bits) - 1 - exponent_bits - fraction_bits);
  const std::uint32_t one = 1U << fraction_bits;
  const std::uint32_t top = (1U << exponent_bits) - 1;
  const std::uint32_t fraction = word & (one - 1);
  const std::uint32_t field = (word >> fraction_bits) & top;
  const std::uint32_t sign = word >> (exponent_bits + fraction_bits) << 31;
  const auto whole = std::bit_cast<float>(sign | 0x3F800000U);
  const auto normal = std::bit_cast<float>(sign | 0x3F800000U | fraction << (23 - fraction_bits));
  const auto bias = static_cast<std::int32_t>(top / 2);
  if (field == 0) {
    return {normal - whole, fraction == 0 ? zero_exponent : 1 - bias};
  }
  if (field == top && (has_infinity || fraction == one - 1)) {
    return {fraction == 0 ? whole : nan_significand, not_finite_exponent};
  }
  return {normal, static_cast<std::int32_t>(field) - bias};
}

/// So many columns are worked on side by side, for the host's vector instructions.
constexpr std::size_t strip_width = 8;

/// Part of a row of B.
struct Strip {
  std::array<float, strip_width> significands;
  std::array<std::int32_t, strip_width> exponents;
};

/// An element of A, and the row of B that it multiplies.
struct Term {
  Factor factor;
  std::uint32_t row = 0;
};

struct Adder {
  int fraction_bits = 25;  ///< That each addend keeps, counted from the greatest exponent.
  bool has_f16_sums = false;
};

using StripSums = std::span<std::uint64_t, strip_width>;

/// Adds the terms' exact products to each of `sums`, in one step with one normalisation.
void add_dot_products(const Adder& adder, std::span<const Term> terms, const Strip* rows,
                      StripSums sums);

}  // namespace ptxstep::ptx::matrix
