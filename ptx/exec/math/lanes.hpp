#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ptx/exec/math/floating.hpp"

// The common instructions with no modifiers, free of branches so that loops over them vectorise.
// Integer arithmetic that can overflow takes unsigned types of at least 32 bits.

namespace ptxstep::ptx::math {

template <typename To, typename From>
To resize(From a) {
  return static_cast<To>(a);  // NOLINT(bugprone-signed-char-misuse): it is a number.
}

template <typename T>
T select(T a, T b, bool condition) {
  return condition ? a : b;
}

template <typename T>
T add(T a, T b) {
  return a + b;
}

template <typename T>
T subtract(T a, T b) {
  return a - b;
}

template <typename T>
T multiply(T a, T b) {
  return a * b;
}

template <typename T>
T multiply_add(T a, T b, T c) {
  return a * b + c;
}

template <typename T>
auto multiply_wide(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 2, std::uint32_t, std::uint64_t>;
  return static_cast<Wide>(a) * static_cast<Wide>(b);
}

template <typename T>
T minimum(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
T maximum(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
T bit_and(T a, T b) {
  return a & b;
}

template <typename T>
T bit_or(T a, T b) {
  return a | b;
}

template <typename T>
T bit_xor(T a, T b) {
  return a ^ b;
}

template <typename T>
T bit_not(T a) {
  return ~a;
}

template <typename T>
T shift_left(T a, std::uint32_t count) {
  constexpr T bits = 8 * sizeof(T);
  return (a << (count & (bits - 1))) & (count < bits ? ~T{0} : T{0});
}

template <typename T>
T shift_right(T a, std::uint32_t count) {
  constexpr std::uint32_t last = 8 * sizeof(T) - 1;
  const auto shifted = static_cast<T>(a >> minimum(count, last));
  return std::is_signed_v<T> || count <= last ? shifted : T{0};
}

template <typename T>
bool equal(T a, T b) {
  return a == b;
}

template <typename T>
bool less(T a, T b) {
  return a < b;
}

/// `result` with the GPU's choice of NaN in place of the host's.
template <typename T>
T with_device_nan(T result, T a, T b = 0, T c = 0) {
  if constexpr (std::is_same_v<T, float>) {
    return std::isnan(result) ? std::bit_cast<float>(f32_nan) : result;
  } else {
    double source = std::isnan(c) ? c : std::bit_cast<double>(f64_nan);
    source = std::isnan(b) ? b : source;
    source = std::isnan(a) ? a : source;
    const auto quieted =
        std::bit_cast<double>(std::bit_cast<std::uint64_t>(source) | f64_quiet_bit);
    return std::isnan(result) ? quieted : result;
  }
}

template <typename T>
T real_add(T a, T b) {
  return with_device_nan(a + b, a, b);
}

template <typename T>
T real_subtract(T a, T b) {
  return with_device_nan(a - b, a, b);
}

template <typename T>
T real_multiply(T a, T b) {
  return with_device_nan(a * b, a, b);
}

template <typename T>
T real_divide(T a, T b) {
  return with_device_nan(a / b, a, b);
}

template <typename T>
T real_multiply_add(T a, T b, T c) {
  return with_device_nan(std::fma(a, b, c), a, b, c);
}

template <typename T>
T real_negate(T a) {
  return with_device_nan(-a, a);
}

template <typename T>
T real_absolute(T a) {
  return with_device_nan(std::fabs(a), a);
}

template <typename T>
bool less_or_equal(T a, T b) {
  return a <= b;
}

}  // namespace ptxstep::ptx::math
