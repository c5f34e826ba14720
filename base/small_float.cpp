#include "base/small_float.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ptxstep {
namespace {

std::uint32_t sign_bit(FloatFormat format) {
  return 1U << (format.exponent_bits + format.fraction_bits);
}

int min_normal_exponent(FloatFormat format) { return 2 - (1 << (format.exponent_bits - 1)); }

}  // namespace

std::uint32_t largest_finite_bits(FloatFormat format) {
  const std::uint32_t nans = format.has_nan ? 1 : 0;
  const std::uint32_t special_patterns = format.has_infinity ? 1U << format.fraction_bits : nans;
  return sign_bit(format) - special_patterns - 1;
}

double decode_float(std::uint32_t bits, FloatFormat format) {
  const double sign = (bits & sign_bit(format)) != 0 ? -1.0 : 1.0;
  const std::uint32_t magnitude = bits & (sign_bit(format) - 1);
  if (magnitude > largest_finite_bits(format)) {
    const bool infinite = format.has_infinity && magnitude == largest_finite_bits(format) + 1;
    return std::copysign(infinite ? std::numeric_limits<double>::infinity()
                                  : std::numeric_limits<double>::quiet_NaN(),
                         sign);
  }
  const int steps_above_least =
      std::max(static_cast<int>(magnitude >> format.fraction_bits) - 1, 0);
  const std::uint32_t significand =
      magnitude - (static_cast<std::uint32_t>(steps_above_least) << format.fraction_bits);
  return sign * std::ldexp(significand,
                           min_normal_exponent(format) + steps_above_least - format.fraction_bits);
}

std::uint32_t encode_float(double value, FloatFormat format, Rounding rounding) {
  const std::uint32_t nan = sign_bit(format) - 1;
  if (std::isnan(value)) {
    return nan;
  }
  const bool negative = std::signbit(value);
  const std::uint32_t sign = negative ? sign_bit(format) : 0;
  const std::uint32_t largest = largest_finite_bits(format);
  const std::uint32_t overflow = format.has_infinity ? sign | (largest + 1) : nan;
  if (std::isinf(value)) {
    return overflow;
  }

  const int exponent = std::max(std::ilogb(value), min_normal_exponent(format));
  const double scaled = std::ldexp(std::fabs(value), format.fraction_bits - exponent);
  auto significand = static_cast<std::uint64_t>(scaled);
  const double rest = scaled - static_cast<double>(significand);
  const bool nearest = rounding == Rounding::NearestEven;
  const bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
  if (nearest ? rest > 0.5 || (rest == 0.5 && significand % 2 == 1) : away && rest > 0) {
    ++significand;
  }
  // The significand's leading bit, and any carry out of it, add into the exponent field.
  const auto steps_above_least = static_cast<std::uint64_t>(exponent - min_normal_exponent(format));
  const std::uint64_t magnitude = (steps_above_least << format.fraction_bits) + significand;
  if (magnitude > largest) {
    return nearest || away ? overflow : sign | largest;
  }
  return sign | static_cast<std::uint32_t>(magnitude);
}

}  // namespace ptxstep
