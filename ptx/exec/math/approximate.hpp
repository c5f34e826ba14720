#pragma once

#include <numbers>

#include "ptx/exec/math/float_lanes.hpp"

// The approximate instructions. Each gives the nearest value or its neighbour, which is within the
// ISA's bounds, and treats zeros, infinities and NaNs as an H100 does.

namespace ptxstep::ptx::math {

inline float nearest_single(double value) {
  return with_device_nan(static_cast<float>(value), 0.0F);
}

inline float full_divide(float a, float b) { return real_divide(a, b); }

/// It multiplies by a reciprocal, which for a huge divisor is flushed to zero.
inline float approximate_divide(float a, float b) {
  return real_divide(a, std::fabs(b) > 0x1p126F ? std::copysign(HUGE_VALF, b) : b);
}

inline float approximate_reciprocal(float a) { return real_reciprocal(a); }
inline float approximate_square_root(float a) { return real_square_root(a); }
inline float approximate_reciprocal_root(float a) {
  return nearest_single(1 / std::sqrt(double{a}));
}
inline float approximate_sine(float a) {
  return nearest_single(std::sin(double{flushed_single(a)}));
}
inline float approximate_cosine(float a) { return nearest_single(std::cos(double{a})); }
inline float approximate_log2(float a) { return nearest_single(std::log2(double{a})); }
inline float approximate_tanh(float a) { return nearest_single(std::tanh(double{a})); }

/// A power of two times Taylor's series for the rest, since the host's exp2 does not vectorise.
inline float approximate_exp2(float a) {
  constexpr double keeps_integers = 0x1.8p52;
  a = a < -200 ? -200 : a;
  const double x = a > 200 ? 200 : a;
  const double shifted = x + keeps_integers;
  const double t = (x - (shifted - keeps_integers)) * std::numbers::ln2;
  const double square = t * t;
  const double low = (1 + t) + square * (1.0 / 2 + t * (1.0 / 6));
  const double high = (1.0 / 24 + t * (1.0 / 120)) + square * (1.0 / 720 + t * (1.0 / 5040));
  const auto power = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  return nearest_single((low + square * square * high) * power);
}

inline double double_reciprocal_root(double a) { return with_device_nan(1 / std::sqrt(a), a); }

/// The f64 forms with .ftz read and write only the high words.
template <double (*Function)(double)>
std::uint64_t on_high_word(std::uint64_t bits) {
  const auto coarse = [](double value) {
    const std::uint64_t kept = std::fabs(value) < 0x1p-1022 ? 1U << 31 : UINT32_MAX;
    return std::bit_cast<std::uint64_t>(value) & kept << 32;
  };
  const double result = Function(std::bit_cast<double>(coarse(std::bit_cast<double>(bits))));
  return std::isnan(result) ? std::uint64_t{f32_nan} << 32 : coarse(result);
}

}  // namespace ptxstep::ptx::math
