#include "ptx/exec/math/conversion.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/integer.hpp"

namespace ptxstep::ptx::math {
namespace {

/// In a conversion, .ftz touches only the sides that are f32.
double source_value(std::uint64_t bits, const Modes& modes) {
  return float_value(bits, modes.source_type, modes.flush && modes.source_type == Type::F32);
}

std::uint64_t converted_bits(double value, Modes modes) {
  modes.type = unpacked(modes.type);
  modes.flush = modes.flush && modes.type == Type::F32;
  return float_bits(value, modes);
}

double integral_value(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::NearestEven:
      return std::nearbyint(value);
    case Rounding::TowardZero:
      return std::trunc(value);
    case Rounding::Down:
      return std::floor(value);
    default:
      return std::ceil(value);
  }
}

}  // namespace

std::uint64_t saturate_integer(const Sources& in, const Modes& modes) {
  return clamp_to(integer_value(in.a, modes.source_type), modes.type);
}

std::uint64_t integer_to_float(const Sources& in, const Modes& modes) {
  const Int128 value = integer_value(in.a, modes.source_type);
  const auto nearest =
      value < 0 ? static_cast<double>(static_cast<std::int64_t>(value)) : static_cast<double>(in.a);
  if (std::fabs(nearest) < 0x1p53 || static_cast<Int128>(nearest) == value) {
    return converted_bits(nearest, modes);
  }
  const bool is_above = static_cast<Int128>(nearest) > value;
  const double other = std::nextafter(nearest, is_above ? -HUGE_VAL : HUGE_VAL);
  if (modes.type != Type::F64) {
    // The odd neighbour is never a tie, so rounding it again is harmless.
    return converted_bits((std::bit_cast<std::uint64_t>(nearest) & 1U) != 0 ? nearest : other,
                          modes);
  }
  const bool wants_above =
      modes.rounding == Rounding::Up || (modes.rounding == Rounding::TowardZero && value < 0);
  const bool keeps_nearest = modes.rounding == Rounding::NearestEven || wants_above == is_above;
  return converted_bits(keeps_nearest ? nearest : other, modes);
}

std::uint64_t float_to_integer(const Sources& in, const Modes& modes) {
  const double value = source_value(in.a, modes);
  if (std::isnan(value)) {
    const std::uint64_t top_bit = std::uint64_t{1} << (8 * width_of(modes.type) - 1);
    const bool gives_zero = modes.source_type != Type::F64 && width_of(modes.type) != 8;
    return gives_zero ? 0 : static_cast<std::uint64_t>(integer_value(top_bit, modes.type));
  }
  const double bounded = std::clamp(integral_value(value, modes.rounding), -0x1p65, 0x1p65);
  return clamp_to(static_cast<Int128>(bounded), modes.type);
}

std::uint64_t float_to_float(const Sources& in, const Modes& modes) {
  const double value = source_value(in.a, modes);
  if (is_packed(modes.type)) {
    return (converted_bits(value, modes) << 16) | converted_bits(source_value(in.b, modes), modes);
  }
  // Some conversions keep what they can of a NaN's bits.
  if (std::isnan(value) && !modes.saturate && modes.type == Type::F32) {
    if (modes.source_type == Type::F64) {
      return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    }
    if (modes.source_type != Type::F16 && !modes.flush) {
      return modes.source_type == Type::BF16 ? in.a << 16 : in.a;
    }
  }
  return converted_bits(value, modes);
}

std::uint64_t round_to_integral(const Sources& in, const Modes& modes) {
  return converted_bits(integral_value(source_value(in.a, modes), modes.rounding), modes);
}

}  // namespace ptxstep::ptx::math
