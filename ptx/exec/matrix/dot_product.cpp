#include "ptx/exec/matrix/dot_product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx::matrix {
namespace {

using StripIntegers = std::array<std::int32_t, strip_width>;

constexpr std::int32_t zero_exponent = -1000;
constexpr std::int32_t not_finite_exponent = 10000;
/// The sum of this many aligned products fits in 32 bits.
constexpr std::size_t terms_per_subtotal = 8;

/// The significand of an infinity is 1 or -1, and that of a NaN is greater.
Strip unpack_strip(const std::uint64_t* cells, std::size_t step, Element element) {
  const FloatFormat format = facts_of(element).format;
  const std::uint32_t top = (1U << format.exponent_bits) - 1;
  const auto bias = static_cast<std::int32_t>(top / 2);
  const std::uint32_t fraction_mask = ((1U << format.fraction_bits) - 1)
                                      << (23 - format.fraction_bits);
  const std::uint32_t min_not_finite = format.has_infinity ? 0 : fraction_mask;
  std::array<std::uint32_t, strip_width> words;
  for (std::size_t j = 0; j < strip_width; ++j) {
    words[j] = static_cast<std::uint32_t>(cells[j * step]);
  }
  const unsigned spare_bits = 32 - bits_of(element);
  Strip strip;
  for (std::size_t j = 0; j < strip_width; ++j) {
    const std::uint32_t word = words[j] << spare_bits;
    const std::uint32_t field = (word >> (31 - format.exponent_bits)) & top;
    const std::uint32_t fraction = (word >> (8 - format.exponent_bits)) & fraction_mask;
    const std::uint32_t one = (word & 0x80000000U) | 0x3F800000U;
    strip.significands[j] =
        std::bit_cast<float>(one | fraction) - std::bit_cast<float>(field == 0 ? one : 0U);
    std::int32_t exponent = std::max(static_cast<std::int32_t>(field), 1) - bias;
    exponent = (field | fraction) == 0 ? zero_exponent : exponent;
    strip.exponents[j] =
        (field << 23 | fraction) >= (top << 23 | min_not_finite) ? not_finite_exponent : exponent;
  }
  return strip;
}

/// `value` times two to the `shift`, rounded toward zero. Scaling a float by a power of two is
/// exact, and unlike a shift by varying amounts it is vectorised on every host.
std::int32_t aligned(float value, std::int32_t shift) {
  const auto scale = std::bit_cast<float>((std::max(shift, -8) + 127) << 23);
  return static_cast<std::int32_t>(value * scale);
}

/// Returns an infinity or a NaN as such, and only the significand of a finite number. That is
/// enough for a sum that is not finite.
double rough_value(float significand, std::int32_t exponent) {
  if (exponent != not_finite_exponent) {
    return significand;
  }
  return std::abs(significand) == 1 ? significand * INFINITY : NAN;
}

[[gnu::noinline]] double sum_not_finite(std::span<const Term> terms, const Strip* rows,
                                        const Strip& starts, std::size_t column) {
  double sum = rough_value(starts.significands[column], starts.exponents[column]);
  for (const Term& term : terms) {
    const Strip& row = rows[term.row];
    sum += rough_value(term.significand, term.exponent) *
           rough_value(row.significands[column], row.exponents[column]);
  }
  return sum;
}

/// Truncates a sum that is not subnormal in f32. It still overflows to infinity.
std::uint32_t truncated(const Adder& adder, double sum) {
  const std::uint64_t kept = UINT64_MAX << (52 - std::min(adder.fraction_bits, 23));
  return std::bit_cast<std::uint32_t>(
      static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) & kept)));
}

/// Returns the bits of a sum. A zero is positive, even if it results from an underflow.
[[gnu::noinline]] std::uint32_t sum_bits(const Adder& adder, double sum) {
  if (adder.has_f16_sums) {
    const std::uint32_t nearest = encode_float(sum, f16_format);
    return nearest == 0x8000 ? 0 : nearest;
  }
  if (std::abs(sum) < 0x1p-126) {
    const std::uint32_t kept = UINT32_MAX << (23 - std::min(adder.fraction_bits, 23));
    const std::uint32_t fraction = static_cast<std::uint32_t>(std::abs(sum) * 0x1p149) & kept;
    return fraction != 0 && sum < 0 ? fraction | 0x80000000U : fraction;
  }
  return std::isnan(sum) ? 0x7FFFFFFFU : truncated(adder, sum);
}

void add_fused(const Adder& adder, std::span<const Term> terms, const Strip* rows, StripSums sums) {
  const Strip starts = adder.has_f16_sums ? unpack_strip(sums.data(), 1, Element::F16)
                                          : unpack_strip(sums.data(), 1, Element::F32);
  StripIntegers greatest;
  for (std::size_t j = 0; j < strip_width; ++j) {
    greatest[j] = std::max(starts.exponents[j], adder.least_exponent);
  }
  for (const Term& term : terms) {
    for (std::size_t j = 0; j < strip_width; ++j) {
      greatest[j] = std::max(greatest[j], term.exponent + rows[term.row].exponents[j]);
    }
  }

  StripIntegers units;  // The exponent of the last bit that is kept.
  std::array<double, strip_width> totals;
  for (std::size_t j = 0; j < strip_width; ++j) {
    units[j] = greatest[j] - adder.fraction_bits;
    totals[j] = aligned(starts.significands[j], starts.exponents[j] - units[j]);
  }
  for (std::size_t first = 0; first < terms.size(); first += terms_per_subtotal) {
    StripIntegers subtotals{};
    for (const Term& term :
         terms.subspan(first, std::min(terms_per_subtotal, terms.size() - first))) {
      const Strip& row = rows[term.row];
      for (std::size_t j = 0; j < strip_width; ++j) {
        subtotals[j] += aligned(term.significand * row.significands[j],
                                term.exponent + row.exponents[j] - units[j]);
      }
    }
    for (std::size_t j = 0; j < strip_width; ++j) {
      totals[j] += subtotals[j];
    }
  }

  std::int32_t extremes = 0;  // Negative if a sum may be subnormal or not finite.
  for (std::size_t j = 0; j < strip_width; ++j) {
    const auto field = static_cast<std::uint64_t>((units[j] + 1023) & 0x7FF);
    totals[j] *= std::bit_cast<double>(field << 52);
    extremes |= (units[j] + 126) | (not_finite_exponent / 2 - units[j]);
  }
  if (extremes >= 0 && !adder.has_f16_sums) {
    for (std::size_t j = 0; j < strip_width; ++j) {
      sums[j] = truncated(adder, totals[j]);
    }
    return;
  }
  for (std::size_t j = 0; j < strip_width; ++j) {
    const bool is_finite = units[j] <= not_finite_exponent / 2;
    sums[j] = sum_bits(adder, is_finite ? totals[j] : sum_not_finite(terms, rows, starts, j));
  }
}

PTXSTEP_WIDE_VECTORS Strip unpack_strip_wide(const std::uint64_t* cells, std::size_t step,
                                             Element element) {
  return unpack_strip(cells, step, element);
}

PTXSTEP_WIDE_VECTORS void add_fused_wide(const Adder& adder, std::span<const Term> terms,
                                         const Strip* rows, StripSums sums) {
  add_fused(adder, terms, rows, sums);
}

}  // namespace

Strip strip_of(const std::uint64_t* cells, std::size_t step, Element element) {
  static const auto unpack = has_wide_vectors() ? unpack_strip_wide : unpack_strip;
  return unpack(cells, step, element);
}

void scale_number(float& significand, std::int32_t& exponent, std::uint64_t scale) {
  if (scale == 0xFF) {
    significand = 1.5F;
    exponent = not_finite_exponent;
  } else if (exponent != not_finite_exponent && exponent != zero_exponent) {
    exponent += static_cast<std::int32_t>(scale) - 127;
  }
}

void add_dot_products(const Adder& adder, std::span<const Term> terms, const Strip* rows,
                      StripSums sums) {
  static const auto add = has_wide_vectors() ? add_fused_wide : add_fused;
  add(adder, terms, rows, sums);
}

}  // namespace ptxstep::ptx::matrix
