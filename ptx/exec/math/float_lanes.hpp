#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ptx/exec/math/floating.hpp"

// The common f32 and f64 instructions, free of branches so that loops over them vectorise.

namespace ptxstep::ptx::math {

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

constexpr float min_normal_single = std::numeric_limits<float>::min();

/// `result` with the GPU's choice of NaN in place of the host's. The operands come in the order in
/// which f64 arithmetic prefers their NaNs.
template <typename T>
T with_device_nan(T result, T first, T second = 0, T third = 0) {
  if constexpr (std::is_same_v<T, float>) {
    return std::isnan(result) ? std::bit_cast<float>(f32_nan) : result;
  } else {
    double source = std::isnan(third) ? third : std::bit_cast<double>(f64_nan);
    source = std::isnan(second) ? second : source;
    source = std::isnan(first) ? first : source;
    const auto quieted =
        std::bit_cast<double>(std::bit_cast<std::uint64_t>(source) | f64_quiet_bit);
    return std::isnan(result) ? quieted : result;
  }
}

template <typename T>
T real_add(T a, T b) {
  return with_device_nan(a + b, b, a);
}

template <typename T>
T real_subtract(T a, T b) {
  return with_device_nan(a - b, b, a);
}

template <typename T>
T real_multiply(T a, T b) {
  return with_device_nan(a * b, b, a);
}

template <typename T>
T real_multiply_add(T a, T b, T c) {
  return with_device_nan(std::fma(a, b, c), b, c, a);
}

template <typename T>
T real_divide(T a, T b) {
  return with_device_nan(a / b, a, b);
}

template <typename T>
T real_reciprocal(T a) {
  return with_device_nan(1 / a, a);
}

template <typename T>
T real_square_root(T a) {
  return with_device_nan(std::sqrt(a), a);
}

template <typename T>
T real_negate(T a) {
  return with_device_nan(-a, a);
}

template <typename T>
T real_absolute(T a) {
  return with_device_nan(std::fabs(a), a);
}

// Equal values differ at most in the sign of zero, so combining their bits picks the right zero.

template <typename T>
T real_minimum(T a, T b) {
  const T either = std::bit_cast<T>(std::bit_cast<BitsOf<T>>(a) | std::bit_cast<BitsOf<T>>(b));
  T result = a < b ? a : b;
  result = a == b ? either : result;
  return with_device_nan(std::isnan(b) ? a : result, b);
}

template <typename T>
T real_maximum(T a, T b) {
  const T both = std::bit_cast<T>(std::bit_cast<BitsOf<T>>(a) & std::bit_cast<BitsOf<T>>(b));
  T result = a > b ? a : b;
  result = a == b ? both : result;
  return with_device_nan(std::isnan(b) ? a : result, b);
}

template <typename Bits>
Bits copy_sign(Bits sign, Bits magnitude) {
  constexpr Bits rest = ~Bits{0} >> 1;
  return (sign & ~rest) | (magnitude & rest);
}

template <typename T>
bool less_or_equal(T a, T b) {
  return a <= b;
}

template <typename T>
bool less_or_greater(T a, T b) {
  return std::islessgreater(a, b);
}

template <typename T>
bool are_numbers(T a, T b) {
  return !std::isunordered(a, b);
}

inline float saturated(float a) {
  const float positive = a > 0 ? a : 0;
  return positive < 1 ? positive : 1;
}

inline float zero_if(bool is_zero, float a) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(a) & (is_zero ? 1U << 31 : UINT32_MAX));
}

inline float flushed_single(float a) { return zero_if(std::fabs(a) < min_normal_single, a); }

/// `Function` with its subnormal operands and result made zero.
template <auto Function, typename = decltype(Function)>
struct Flushing;

template <auto Function, typename... Floats>
struct Flushing<Function, float (*)(Floats...)> {
  static float apply(Floats... operands) {
    return flushed_single(Function(flushed_single(operands)...));
  }
};

/// .ftz also flushes a result that rounds up to the least normal number only because subnormals
/// have fewer digits. `doubled`, twice the result, has full precision and so reveals that case.
inline float flushed_product(float result, float doubled) {
  const float judged = std::fabs(result) == min_normal_single ? doubled : 2 * result;
  return zero_if(std::fabs(judged) < 2 * min_normal_single, result);
}

inline float flushing_multiply(float a, float b) {
  a = flushed_single(a);
  b = flushed_single(b);
  return flushed_product(real_multiply(a, b), 2 * a * b);
}

inline float flushing_multiply_add(float a, float b, float c) {
  a = flushed_single(a);
  b = flushed_single(b);
  c = flushed_single(c);
  return flushed_product(real_multiply_add(a, b, c), std::fma(2 * a, b, 2 * c));
}

/// Rounds to odd: makes `nearest` odd if `error` is not zero, so that a second rounding never sees
/// a false tie. An `error` of NaN counts as zero.
template <typename T>
T made_odd(T nearest, T error) {
  const auto bits = std::bit_cast<BitsOf<T>>(nearest);
  const BitsOf<T> overshoots = (bits ^ std::bit_cast<BitsOf<T>>(error)) >> (8 * sizeof(T) - 1);
  return std::fabs(error) > 0 ? std::bit_cast<T>((bits - overshoots) | 1U) : nearest;
}

/// A double that rounds to any narrower format as the exact a * b + c of narrow values does.
inline double odd_multiply_add(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double part_of_c = sum - product;
  return made_odd(sum, (product - (sum - part_of_c)) + (c - part_of_c));
}

template <Rounding Direction>
float integral(float a) {
  if constexpr (Direction == Rounding::NearestEven) {
    return with_device_nan(std::nearbyint(a), a);
  } else if constexpr (Direction == Rounding::TowardZero) {
    return with_device_nan(std::trunc(a), a);
  } else {
    return with_device_nan(Direction == Rounding::Down ? std::floor(a) : std::ceil(a), a);
  }
}

/// Truncates to a 32-bit integer, saturating. A NaN gives zero from f32, and the top bit from f64.
template <typename Integer, typename Real>
std::uint32_t truncate_to(Real a) {
  constexpr Real top = 0x1p31;
  constexpr Real minimum = std::is_signed_v<Integer> ? -top : 0;
  constexpr Real limit = minimum + 2 * top;
  Real inside = a > minimum ? a : minimum;
  inside = inside < limit ? inside : 0;
  const Real wrapped = inside >= top ? std::trunc(inside) - 2 * top : inside;
  auto word = static_cast<std::uint32_t>(static_cast<std::int32_t>(wrapped));
  word = a >= limit ? std::uint32_t{std::numeric_limits<Integer>::max()} : word;
  constexpr std::uint32_t for_nan = sizeof(Real) == 8 ? 1U << 31 : 0;
  return std::isnan(a) ? for_nan : word;
}

}  // namespace ptxstep::ptx::math
