#pragma once

#include "ptx/exec/math/half_lanes.hpp"
#include "ptx/exec/math/special_functions.hpp"

// The approximate instructions, as ptxas builds them around the special-function unit. Without
// .ftz, ptxas scales the subnormal values that the unit would flush.

namespace ptxstep::ptx::math {

constexpr float subnormal_scale = 0x1p24F;

inline bool is_below_normal(float a) { return std::fabs(a) < min_normal_single; }

// These scale a divisor into the range in which the unit can take its reciprocal.
inline float large_divisor_scale(float divisor) {
  return std::fabs(divisor) > 0x1p126F ? 0.25F : 1;
}
inline float small_divisor_scale(float divisor) {
  return is_below_normal(divisor) ? subnormal_scale : 1;
}
inline float full_range_scale(float divisor) {
  return large_divisor_scale(divisor) * small_divisor_scale(divisor);
}

inline float approximate_square_root(float a) {
  return is_below_normal(a) ? real_multiply(unit::square_root(a * subnormal_scale), 0x1p-12F)
                            : unit::square_root(a);
}

inline float approximate_reciprocal_root(float a) {
  return is_below_normal(a) ? real_multiply(unit::reciprocal_root(a * subnormal_scale), 0x1p12F)
                            : unit::reciprocal_root(a);
}

inline float approximate_log2(float a) {
  return is_below_normal(a) ? real_subtract(unit::log2(a * subnormal_scale), 24.0F) : unit::log2(a);
}

inline float approximate_exp2(float a) {
  if (a < -126) {
    const float root = unit::exp2(a * 0.5F);
    return root * root;
  }
  return unit::exp2(a);
}

/// The result is rounded toward zero.
inline float radians_to_turns(float a) {
  constexpr double turns_in_a_radian = 0x1.45f306p-3F;
  constexpr std::uint64_t digits_of_a_single = UINT64_MAX << 29;
  const auto exact = std::bit_cast<std::uint64_t>(a * turns_in_a_radian);
  return static_cast<float>(std::bit_cast<double>(exact & digits_of_a_single));
}

inline float approximate_sine(float a) { return unit::sine(radians_to_turns(a)); }
inline float approximate_cosine(float a) { return unit::cosine(radians_to_turns(a)); }

/// The unit's estimate, refined once.
inline double approximate_double_reciprocal_root(double a) {
  if (!(a > 0) || std::isinf(a)) {
    return with_device_nan(1 / std::sqrt(a), a);
  }
  const bool is_subnormal = a < 0x1p-1022;
  a = is_subnormal ? a * 0x1p54 : a;
  const auto estimate =
      std::bit_cast<double>(unit::reciprocal_root_of_double(std::bit_cast<std::uint64_t>(a)));
  const double error = std::fma(a, -(estimate * estimate), 1);
  const double refined = std::fma(std::fma(error, 0.375, 0.5), estimate * error, estimate);
  return is_subnormal ? refined * 0x1p27 : refined;
}

/// The unit computes halves in f32, and truncates. These return an f32 that is either exactly
/// representable as a half or too large for one.
template <float (*Function)(float)>
float truncated_for_half(float a) {
  const float result = Function(a);
  if (std::fabs(result) < 0x1p-14F) {
    return std::copysign(static_cast<float>(static_cast<int>(result * 0x1p24F)), result) * 0x1p-24F;
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(result) & UINT32_MAX << 13);
}

template <float (*Function)(float)>
float truncated_for_brain_half(float a) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(Function(a)) & UINT32_MAX << 16);
}

/// When the operand is a constant, ptxas folds an f32 instruction to the nearest value.
namespace folded {

inline float nearest(double value) { return with_device_nan(static_cast<float>(value), 0.0F); }

inline float reciprocal(float a) { return flushed_single(real_reciprocal(flushed_single(a))); }
inline float reciprocal_root(float a) { return nearest(1 / std::sqrt(double{a})); }
inline float sine(float a) { return nearest(std::sin(double{flushed_single(a)})); }
inline float cosine(float a) { return nearest(std::cos(double{a})); }
inline float log2(float a) { return nearest(std::log2(double{a})); }
inline float exp2(float a) { return nearest(std::exp2(double{a})); }

}  // namespace folded

}  // namespace ptxstep::ptx::math
