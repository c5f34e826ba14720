#pragma once

#include "ptx/exec/math/float_lanes.hpp"

// f16 and bf16 by way of f32, free of branches. Narrowing rounds to nearest; widening reads the low
// 16 bits.

namespace ptxstep::ptx::math {

constexpr std::uint32_t half_nan = 0x7FFF;

struct Half {
  static constexpr std::uint32_t infinity = 0x7C00;
  static constexpr std::uint32_t min_normal = 0x0400;
  static constexpr std::uint32_t extra_bias = 112U << 23;
  /// The f32 0.5, whose last digit is worth as much as the least subnormal f16.
  static constexpr std::uint32_t one_half = 0x3F000000;

  static float widen(std::uint32_t bits) {
    const std::uint32_t magnitude = bits & 0x7FFF;
    const float subnormal = std::bit_cast<float>(one_half + magnitude) - 0.5F;
    const std::uint32_t normal = (magnitude << 13) + (magnitude < infinity ? 1 : 2) * extra_bias;
    return std::bit_cast<float>(
        (magnitude < min_normal ? std::bit_cast<std::uint32_t>(subnormal) : normal) |
        (bits & 0x8000) << 16);
  }

  static std::uint32_t narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t normal =
        ((bits & 0x7FFFFFFF) - extra_bias + 0xFFF + ((bits >> 13) & 1U)) >> 13;
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) - one_half;
    std::uint32_t magnitude = normal < infinity ? normal : infinity;
    magnitude = std::fabs(value) < 0x1p-14F ? subnormal : magnitude;
    return std::isnan(value) ? half_nan : magnitude | ((bits >> 16) & 0x8000);
  }
};

struct BrainHalf {
  static float widen(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

  static std::uint32_t narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return std::isnan(value) ? half_nan : (bits + 0x7FFF + ((bits >> 16) & 1U)) >> 16;
  }
};

/// Widens an f16 as cvt does, which turns every NaN into the canonical one.
inline float widen_half(std::uint32_t bits) { return with_device_nan(Half::widen(bits), 0.0F); }

template <typename Format>
std::uint32_t narrow_pair(float high, float low) {
  return Format::narrow(high) << 16 | Format::narrow(low);
}

/// Applies `Function` to each half of its operands. For sums and products, rounding twice is
/// harmless, because f32 has more than twice the digits.
template <typename Format, auto Function, typename = decltype(Function)>
struct OnHalves;

template <typename Format, auto Function, typename... Floats>
struct OnHalves<Format, Function, float (*)(Floats...)> {
  static std::uint32_t apply(BitsOf<Floats>... pairs) {
    return narrow_pair<Format>(Function(Format::widen(pairs >> 16)...),
                               Function(Format::widen(pairs)...));
  }
};

/// An f32 that rounds to a half as the exact a * b + c does.
inline float multiply_add_for_halves(float a, float b, float c) {
  const double sum = odd_multiply_add(a, b, c);
  const auto nearest = static_cast<float>(sum);
  // Scaled, so that an error below the least subnormal still counts.
  return made_odd(nearest, static_cast<float>((sum - nearest) * 0x1p200));
}

}  // namespace ptxstep::ptx::math
