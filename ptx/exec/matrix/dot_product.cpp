#include "ptx/exec/matrix/dot_product.hpp"

#include <algorithm>
#include <cmath>

#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx::matrix {
namespace {

using StripIntegers = std::array<std::int32_t, strip_width>;

/// The adder aligns to no lower exponent than this, however small its addends are.
constexpr std::int32_t least_alignment = -133;
/// So many aligned products fit in 32 bits.
constexpr std::size_t terms_per_subtotal = 8;

/// `value` times two to the `shift`, rounded toward zero. Scaling a float by a power of two is
/// exact, and unlike a shift by varying amounts it is vectorised on every host.
std::int32_t aligned(float value, std::int32_t shift) {
  const auto scale = std::bit_cast<float>((std::max(shift, -8) + 127) << 23);
  return static_cast<std::int32_t>(value * scale);
}

/// Keeps all that matters beside an infinity or a NaN.
double rough_value(Factor factor) {
  if (factor.exponent != not_finite_exponent) {
    return factor.significand;
  }
  return factor.significand == nan_significand ? NAN : factor.significand * INFINITY;
}

[[gnu::noinline]] double sum_not_finite(std::span<const Term> terms, const Strip* rows,
                                        std::size_t column, Factor start) {
  double sum = rough_value(start);
  for (const Term& term : terms) {
    const Strip& row = rows[term.row];
    sum +=
        rough_value(term.factor) * rough_value({row.significands[column], row.exponents[column]});
  }
  return sum;
}

/// An f16 sum is rounded to nearest. An f32 sum is truncated, but still overflows to infinity.
std::uint32_t sum_bits(const Adder& adder, double sum) {
  if (adder.has_f16_sums) {
    return encode_float(sum, f16_format);
  }
  const auto bits = std::bit_cast<std::uint64_t>(sum);
  const std::uint32_t sign = static_cast<std::uint32_t>(bits >> 63) << 31;
  const double magnitude = std::abs(sum);
  const std::uint32_t kept = UINT32_MAX << (23 - std::min(adder.fraction_bits, 23));
  if (magnitude < 0x1p-126) {
    return sign | (static_cast<std::uint32_t>(magnitude * 0x1p149) & kept);
  }
  if (magnitude < 0x1p128) {
    constexpr std::uint64_t bias_difference = std::uint64_t{1023 - 127} << 52;
    return sign | (static_cast<std::uint32_t>((bits - bias_difference) >> 29) & kept);
  }
  return std::isnan(sum) ? 0x7FFFFFFFU : sign | 0x7F800000U;
}

void add_fused(const Adder& adder, std::span<const Term> terms, const Strip* rows, StripSums sums) {
  std::array<Factor, strip_width> starts;
  StripIntegers greatest;
  for (std::size_t j = 0; j < strip_width; ++j) {
    starts[j] = adder.has_f16_sums ? factor_of(sums[j], facts_of(Element::F16))
                                   : factor_of(sums[j], facts_of(Element::F32));
    greatest[j] = std::max(starts[j].exponent, least_alignment);
  }
  for (const Term& term : terms) {
    for (std::size_t j = 0; j < strip_width; ++j) {
      greatest[j] = std::max(greatest[j], term.factor.exponent + rows[term.row].exponents[j]);
    }
  }

  StripIntegers units;  // The exponent of the last bit that is kept.
  std::array<double, strip_width> totals;
  for (std::size_t j = 0; j < strip_width; ++j) {
    units[j] = greatest[j] - adder.fraction_bits;
    totals[j] = aligned(starts[j].significand, starts[j].exponent - units[j]);
  }
  for (std::size_t first = 0; first < terms.size(); first += terms_per_subtotal) {
    StripIntegers subtotals{};
    for (const Term& term :
         terms.subspan(first, std::min(terms_per_subtotal, terms.size() - first))) {
      const Strip& row = rows[term.row];
      for (std::size_t j = 0; j < strip_width; ++j) {
        subtotals[j] += aligned(term.factor.significand * row.significands[j],
                                term.factor.exponent + row.exponents[j] - units[j]);
      }
    }
    for (std::size_t j = 0; j < strip_width; ++j) {
      totals[j] += subtotals[j];
    }
  }

  // A sum of zero is positive, even if it underflowed.
  const std::uint32_t negative_zero = adder.has_f16_sums ? 0x8000 : 0x80000000;
  for (std::size_t j = 0; j < strip_width; ++j) {
    const double sum =
        greatest[j] > not_finite_exponent / 2
            ? sum_not_finite(terms, rows, j, starts[j])
            : totals[j] * std::bit_cast<double>(static_cast<std::uint64_t>(units[j] + 1023) << 52);
    const std::uint32_t bits = sum_bits(adder, sum);
    sums[j] = bits == negative_zero ? 0 : bits;
  }
}

PTXSTEP_WIDE_VECTORS void add_fused_wide(const Adder& adder, std::span<const Term> terms,
                                         const Strip* rows, StripSums sums) {
  add_fused(adder, terms, rows, sums);
}

}  // namespace

void add_dot_products(const Adder& adder, std::span<const Term> terms, const Strip* rows,
                      StripSums sums) {
  static const auto add = has_wide_vectors() ? add_fused_wide : add_fused;
  add(adder, terms, rows, sums);
}

}  // namespace ptxstep::ptx::matrix
