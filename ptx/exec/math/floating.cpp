#include "ptx/exec/math/floating.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "ptx/exec/math/float_lanes.hpp"

namespace ptxstep::ptx::math {
namespace {

using RealFunction = double (*)(double, double, double);

FloatFormat format_of(Type type) {
  if (type == Type::F32) {
    return f32_format;
  }
  return unpacked(type) == Type::F16 ? f16_format : bf16_format;
}

std::uint64_t sign_of(Type type) { return std::uint64_t{1} << (8 * width_of(unpacked(type)) - 1); }

bool is_subnormal(std::uint64_t bits, Type type) {
  const std::uint64_t magnitude = bits & (sign_of(type) - 1);
  const int fraction_bits = type == Type::F64 ? 52 : format_of(type).fraction_bits;
  return magnitude != 0 && (magnitude >> fraction_bits) == 0;
}

std::uint64_t flushed(std::uint64_t bits, Type type) {
  return is_subnormal(bits, type) ? bits & sign_of(type) : bits;
}

/// Volatile stops the compiler from moving the arithmetic across the changes of rounding mode.
double evaluate_rounding(RealFunction function, double a, double b, double c, Rounding rounding) {
  if (rounding == Rounding::NearestEven) {
    return function(a, b, c);
  }
  const volatile RealFunction opaque = function;
  const HostRounding mode(rounding);
  const volatile double result = opaque(a, b, c);
  return result;
}

/// .ftz judges a result as it would be rounded if exponents had no lower limit.
bool is_tiny(double value, const Modes& modes) {
  const FloatFormat format = format_of(modes.type);
  const double min_normal = decode_float(1U << format.fraction_bits, format);
  return std::fabs(value) < min_normal &&
         std::fabs(decode_float(encode_float(2 * value, format, modes.rounding), format)) <
             2 * min_normal;
}

std::uint64_t on_halves(Scalar function, const Sources& in, Modes modes) {
  modes.type = unpacked(modes.type);
  const std::uint64_t low = function({in.a & 0xFFFF, in.b & 0xFFFF, in.c & 0xFFFF}, modes);
  return low | (function({in.a >> 16, in.b >> 16, in.c >> 16}, modes) << 16);
}

/// Rounding twice in the same direction is harmless. So is rounding to nearest twice, for the basic
/// operations, because a double has more than twice the digits of the narrower types.
std::uint64_t evaluate_one(RealFunction function, const Sources& in, const Modes& modes) {
  const auto value = [&](std::uint64_t bits) { return float_value(bits, modes.type, modes.flush); };
  const double result =
      evaluate_rounding(function, value(in.a), value(in.b), value(in.c), modes.rounding);
  if (modes.type != Type::F64 || !std::isnan(result)) {
    return float_bits(result, modes);
  }
  return std::bit_cast<std::uint64_t>(
      with_device_nan(result, value(in.b), value(in.c), value(in.a)));
}

std::uint64_t evaluate(RealFunction function, const Sources& in, const Modes& modes) {
  if (!is_packed(modes.type)) {
    return evaluate_one(function, in, modes);
  }
  Modes half = modes;
  half.type = unpacked(modes.type);
  const std::uint64_t low =
      evaluate_one(function, {in.a & 0xFFFF, in.b & 0xFFFF, in.c & 0xFFFF}, half);
  return low | (evaluate_one(function, {in.a >> 16, in.b >> 16, in.c >> 16}, half) << 16);
}

std::uint64_t extremum(const Sources& in, const Modes& modes, bool wants_minimum) {
  const auto of = modes.variant_as<ExtremumOf>();
  const std::uint64_t kept = of == ExtremumOf::Values ? UINT64_MAX : sign_of(modes.type) - 1;
  const double a = float_value(in.a & kept, modes.type, modes.flush);
  const double b = float_value(in.b & kept, modes.type, modes.flush);
  if (modes.keep_nan ? std::isunordered(a, b) : std::isnan(a) && std::isnan(b)) {
    return float_add(in, modes);
  }
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  const bool takes_a = std::isnan(b) || (!std::isnan(a) && a_is_less == wants_minimum);
  const std::uint64_t sign =
      of == ExtremumOf::MagnitudesWithXorSign ? (in.a ^ in.b) & sign_of(modes.type) : 0;
  return float_bits(takes_a ? a : b, modes) | sign;
}

}  // namespace

HostRounding::HostRounding(Rounding rounding) {
  constexpr std::array host_modes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(host_modes.at(static_cast<std::size_t>(rounding)));
}

HostRounding::~HostRounding() { std::fesetround(FE_TONEAREST); }

double float_value(std::uint64_t bits, Type type, bool flush) {
  bits = flush ? flushed(bits, type) : bits;
  if (type == Type::F64) {
    return std::bit_cast<double>(bits);
  }
  const auto word = static_cast<std::uint32_t>(bits);
  if (unpacked(type) == Type::F16) {
    return decode_float(word & 0xFFFF, f16_format);
  }
  return std::bit_cast<float>(type == Type::F32 ? word : word << 16);
}

std::uint64_t float_bits(double value, const Modes& modes) {
  if (modes.saturate) {
    value = value > 0 ? std::min(value, 1.0) : 0.0;
  }
  if (modes.relu && value <= 0) {
    value = 0;
  }
  if (modes.flush && modes.type != Type::F64 && is_tiny(value, modes)) {
    value = std::copysign(0.0, value);
  }
  auto bits = std::bit_cast<std::uint64_t>(value);
  if (modes.type == Type::F32 && modes.rounding == Rounding::NearestEven) {
    bits = std::isnan(value) ? f32_nan : std::bit_cast<std::uint32_t>(static_cast<float>(value));
  } else if (modes.type != Type::F64) {
    bits = encode_float(value, format_of(modes.type), modes.rounding);
  }
  if (modes.finite && std::isinf(float_value(bits, modes.type, false))) {
    --bits;
  }
  return bits;
}

std::uint64_t float_add(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double b, double) { return a + b; }, in, modes);
}

std::uint64_t float_subtract(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double b, double) { return a - b; }, in, modes);
}

std::uint64_t float_multiply(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double b, double) { return a * b; }, in, modes);
}

std::uint64_t float_multiply_add(const Sources& in, const Modes& modes) {
  if (modes.type != Type::F64 && modes.rounding == Rounding::NearestEven) {
    return evaluate(odd_multiply_add, in, modes);
  }
  return evaluate([](double a, double b, double c) { return std::fma(a, b, c); }, in, modes);
}

std::uint64_t float_multiply_add_in_bounds(const Sources& in, const Modes& modes) {
  if (is_packed(modes.type)) {
    return on_halves(float_multiply_add_in_bounds, in, modes);
  }
  const auto is_marked = [](std::uint64_t bits) { return (bits & 0x7FFF) == 0x7FF7; };
  return is_marked(in.a) || is_marked(in.b) ? 0 : float_multiply_add(in, modes);
}

std::uint64_t float_divide(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double b, double) { return a / b; }, in, modes);
}

std::uint64_t float_reciprocal(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double, double) { return 1 / a; }, in, modes);
}

std::uint64_t float_square_root(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double, double) { return std::sqrt(a); }, in, modes);
}

std::uint64_t float_negate(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double, double) { return -a; }, in, modes);
}

std::uint64_t float_absolute(const Sources& in, const Modes& modes) {
  return evaluate([](double a, double, double) { return std::fabs(a); }, in, modes);
}

std::uint64_t float_minimum(const Sources& in, const Modes& modes) {
  return is_packed(modes.type) ? on_halves(float_minimum, in, modes) : extremum(in, modes, true);
}

std::uint64_t float_maximum(const Sources& in, const Modes& modes) {
  return is_packed(modes.type) ? on_halves(float_maximum, in, modes) : extremum(in, modes, false);
}

std::uint64_t float_test(const Sources& in, const Modes& modes) {
  const double a = float_value(in.a, modes.type, false);
  const bool subnormal = is_subnormal(in.a, modes.type);
  // The ISA counts zero as normal.
  const std::array answers{std::isfinite(a),
                           std::isinf(a),
                           !std::isnan(a),
                           std::isnan(a),
                           std::isfinite(a) && !subnormal,
                           subnormal};
  return answers.at(modes.variant) ? 1 : 0;
}

std::uint64_t float_compare(const Sources& in, const Modes& modes) {
  const double a = float_value(in.a, modes.type, modes.flush);
  const double b = float_value(in.b, modes.type, modes.flush);
  const unsigned outcome =
      (a < b ? if_less : 0U) | (a == b ? if_equal : 0U) | (a > b ? if_greater : 0U);
  return (modes.variant & (outcome != 0 ? outcome : if_unordered)) != 0 ? 1 : 0;
}

}  // namespace ptxstep::ptx::math
