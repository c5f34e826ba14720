#pragma once

#include <cstdint>

namespace ptxstep {

/// A binary floating-point format narrower than double.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  /// Without infinities (e4m3) the top exponent holds numbers, and only all ones is NaN.
  bool has_infinity = true;
  bool has_nan = true;  ///< In fp6 and fp4, every pattern is a number.
};

constexpr FloatFormat f32_format{8, 23};
constexpr FloatFormat f16_format{5, 10};
constexpr FloatFormat bf16_format{8, 7};
constexpr FloatFormat e4m3_format{4, 3, false};
constexpr FloatFormat e5m2_format{5, 2};
constexpr FloatFormat e3m2_format{3, 2, false, false};
constexpr FloatFormat e2m3_format{2, 3, false, false};
constexpr FloatFormat e2m1_format{2, 1, false, false};

enum class Rounding { NearestEven, TowardZero, Down, Up };

/// The conversion is exact.
double decode_float(std::uint32_t bits, FloatFormat format);

/// Rounds once. NaN becomes the positive all-ones pattern, as on the GPU; so does an overflow in a
/// format without infinities.
std::uint32_t encode_float(double value, FloatFormat format,
                           Rounding rounding = Rounding::NearestEven);

/// The bits of the greatest finite number.
std::uint32_t largest_finite_bits(FloatFormat format);

}  // namespace ptxstep
