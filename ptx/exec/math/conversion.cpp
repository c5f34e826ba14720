#include "ptx/exec/math/conversion.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/integer.hpp"

namespace ptxstep::ptx::math {
namespace {

/// In a conversion, .ftz affects the source or the result only if it is f32.
double source_value(std::uint64_t bits, const Modes& modes) {
  return float_value(bits, modes.source_type, modes.flush && modes.source_type == Type::F32);
}

std::uint64_t converted_bits(double value, Modes modes) {
  modes.type = unpacked(modes.type);
  modes.flush = modes.flush && modes.type == Type::F32;
  return float_bits(value, modes);
}

FloatFormat tiny_format(const Modes& modes) {
  return std::array{e4m3_format, e5m2_format, e3m2_format, e2m3_format, e2m1_format}.at(
      modes.variant);
}

/// The distance between the two numbers of a pair.
unsigned container_bits(FloatFormat format) { return format.fraction_bits == 1 ? 4 : 8; }

/// A ue8m0 is only an exponent, with the bias of an f32's. All ones is NaN.
std::uint64_t scale_bits(double value, const Modes& modes) {
  constexpr int bias = 127;
  constexpr int nan = 255;
  if (std::isnan(value)) {
    return nan;
  }
  const double magnitude = std::clamp(std::fabs(value), 0x1p-127, 0x1p128);
  int exponent = std::ilogb(magnitude);
  exponent += modes.rounding == Rounding::Up && magnitude > std::ldexp(1.0, exponent) ? 1 : 0;
  return static_cast<std::uint64_t>(std::min(exponent + bias, modes.finite ? nan - 1 : nan));
}

int fraction_bits_of(Type type) {
  if (width_of(type) == 2) {
    return (type == Type::F16 ? f16_format : bf16_format).fraction_bits;
  }
  return type == Type::F32 ? 23 : 52;
}

/// A NaN keeps its sign and the top of its payload in a conversion to or from f64, and in one that
/// only moves bits.
std::uint64_t converted_nan(std::uint64_t bits, const Modes& modes) {
  const Type to = modes.type;
  const Type from = modes.source_type;
  if (!modes.flush && width_of(to) >= 4 &&
      (from == to || (from == Type::BF16 && to == Type::F32))) {
    return bits << (8 * (width_of(to) - width_of(from)));
  }
  const std::uint64_t all_ones = low_mask(8 * width_of(to) - 1);
  if (to != Type::F64 && from != Type::F64) {
    return all_ones;
  }
  bits = modes.flush && from == Type::F32 ? f32_nan : bits;
  const std::uint64_t sign = bits >> (8 * width_of(from) - 1) << (8 * width_of(to) - 1);
  const std::uint64_t payload =
      bits << (64 - fraction_bits_of(from)) >> (64 - fraction_bits_of(to));
  return sign | (all_ones & ~low_mask(fraction_bits_of(to) - 1)) | payload;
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
  return std::isnan(value) && !modes.saturate ? converted_nan(in.a, modes)
                                              : converted_bits(value, modes);
}

std::uint64_t float_to_tf32(const Sources& in, const Modes& modes) {
  constexpr FloatFormat tf32_format{8, 10};
  constexpr int unused_bits = 13;
  constexpr std::uint64_t unit = 1U << unused_bits;
  const double value = source_value(in.a, modes);
  std::uint64_t bits = 0;
  if (modes.variant == ties_away) {
    bits = (in.a + (std::isfinite(value) ? unit / 2 : 0)) & ~(unit - 1);
  } else if (!modes.relu || !(value <= 0)) {
    bits = std::uint64_t{encode_float(value, tf32_format, modes.rounding)} << unused_bits;
  }
  // ptxas's sequence for .satfinite steps a NaN down just as it does an infinity.
  return modes.finite && !std::isfinite(float_value(bits, Type::F32, false)) ? bits - unit : bits;
}

std::uint64_t floats_to_tiny(const Sources& in, const Modes& modes) {
  const FloatFormat format = tiny_format(modes);
  const double largest = decode_float(largest_finite_bits(format), format);
  const auto convert = [&](std::uint64_t bits) -> std::uint64_t {
    const double value = float_value(bits, modes.source_type, false);
    return modes.relu && value <= 0 ? 0
                                    : encode_float(std::clamp(value, -largest, largest), format);
  };
  const unsigned shift = container_bits(format);
  return is_packed(modes.source_type) ? convert(in.a >> 16) << shift | convert(in.a)
                                      : convert(in.a) << shift | convert(in.b);
}

std::uint64_t tiny_to_halves(const Sources& in, const Modes& modes) {
  const FloatFormat format = tiny_format(modes);
  const auto convert = [&](std::uint64_t bits) {
    return converted_bits(decode_float(bits & 0xFF, format), modes);
  };
  return convert(in.a >> container_bits(format)) << 16 | convert(in.a);
}

std::uint64_t floats_to_scales(const Sources& in, const Modes& modes) {
  const auto convert = [&](std::uint64_t bits) {
    return scale_bits(float_value(bits, modes.source_type, false), modes);
  };
  return is_packed(modes.source_type) ? convert(in.a >> 16) << 8 | convert(in.a)
                                      : convert(in.a) << 8 | convert(in.b);
}

double scale_value(std::uint64_t bits) {
  return bits == 0xFF ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
}

std::uint64_t scales_to_halves(const Sources& in, const Modes& modes) {
  return converted_bits(scale_value(in.a >> 8), modes) << 16 |
         converted_bits(scale_value(in.a & 0xFF), modes);
}

std::uint64_t pack_saturated(const Sources& in, const Modes& modes) {
  const std::uint32_t bits = modes.count;
  const Int128 maximum = low_mask(bits - (is_signed(modes.type) ? 1 : 0));
  const auto convert = [&](std::uint64_t word) {
    const Int128 minimum = is_signed(modes.type) ? -maximum - 1 : 0;
    return static_cast<std::uint64_t>(
               std::clamp(integer_value(word, Type::S32), minimum, maximum)) &
           low_mask(bits);
  };
  return (in.c << bits | convert(in.a)) << bits | convert(in.b);
}

std::uint64_t round_to_integral(const Sources& in, const Modes& modes) {
  const double value = source_value(in.a, modes);
  if (modes.type == Type::F64 && std::isnan(value) && !modes.saturate) {
    return in.a | f64_quiet_bit;
  }
  return converted_bits(integral_value(value, modes.rounding), modes);
}

}  // namespace ptxstep::ptx::math
