#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "ptx/exec/math/floating.hpp"

// An H100's special-function unit, bit for bit. Except in tanh, it flushes subnormal operands and
// results to zero.

namespace ptxstep::ptx::math::unit {

/// A quadratic in the offset from the segment's start. Values have 40 bits of fraction.
struct Segment {
  std::int64_t constant;
  std::int32_t slope;
  std::int32_t bend;
};

#include "ptx/exec/math/special_function_tables.inc"

constexpr int value_bits = 40;
constexpr std::int64_t fixed_one = std::int64_t{1} << value_bits;
constexpr int offset_bits = 17;
constexpr std::uint32_t offset_mask = (1U << offset_bits) - 1;
constexpr std::uint32_t fraction_mask = (1U << 23) - 1;
constexpr std::uint32_t sign_mask = 1U << 31;
constexpr float not_a_number = std::bit_cast<float>(f32_nan);

/// The squarer leaves out the partial products below 2^19, so an offset's two low bits never count.
inline constexpr auto truncated_squares = [] {
  constexpr int min_weight = 19;
  std::array<std::uint16_t, 1U << (offset_bits - 2)> squares{};
  for (int top = 2; top < offset_bits; ++top) {
    const std::uint32_t with_itself = 2 * top >= min_weight ? 1U << (2 * top - min_weight) : 0;
    for (std::uint32_t rest = 0; rest < 1U << top; rest += 4) {
      const std::uint32_t with_rest = rest >> (min_weight - 1 - top);
      squares[(1U << top | rest) >> 2] =
          static_cast<std::uint16_t>(squares[rest >> 2] + with_itself + with_rest);
    }
  }
  return squares;
}();

/// `place` has a segment's number in its high bits, and an offset in the segment in its low bits.
template <std::size_t Count>
std::int64_t interpolate(const std::array<Segment, Count>& table, std::uint32_t place) {
  const Segment& segment = table[place >> offset_bits];
  const std::uint32_t offset = place & offset_mask;
  return segment.constant + std::int64_t{segment.slope} * offset +
         std::int64_t{segment.bend} * truncated_squares[offset >> 2];
}

struct Parts {
  explicit Parts(float value)
      : sign(std::bit_cast<std::uint32_t>(value) & sign_mask),
        exponent(static_cast<int>((std::bit_cast<std::uint32_t>(value) >> 23) & 0xFF) - 127),
        fraction(std::bit_cast<std::uint32_t>(value) & fraction_mask) {}

  bool is_zero() const { return exponent == -127; }
  bool is_finite() const { return exponent != 128; }

  std::uint32_t sign;
  int exponent;
  std::uint32_t fraction;
};

/// A table's value times a power of two, truncated.
inline float to_single(std::int64_t value, int exponent, std::uint32_t sign = 0) {
  constexpr std::int64_t infinity = 0x7F800000;
  const std::int64_t bits = (std::bit_cast<std::int64_t>(static_cast<double>(value)) >> 29) +
                            (std::int64_t{exponent} - value_bits + 127 - 1023) * (1 << 23);
  const std::int64_t magnitude = bits <= std::int64_t{fraction_mask} ? 0 : std::min(bits, infinity);
  return std::bit_cast<float>(static_cast<std::uint32_t>(magnitude) | sign);
}

inline std::int64_t reciprocal_of_fraction(std::uint32_t fraction) {
  return fraction == 0 ? fixed_one : interpolate(reciprocal_table, fraction << 1);
}

/// A root's table covers two binades.
inline std::uint32_t place_for_root(int exponent, std::uint32_t fraction) {
  return static_cast<std::uint32_t>(exponent & 1) << 23 | fraction;
}

inline std::int64_t reciprocal_root_at(std::uint32_t place) {
  return place == 0 ? fixed_one : interpolate(reciprocal_root_table, place);
}

inline float sine_in_quadrant(float turns, std::uint32_t quadrants_ahead, std::uint32_t sign) {
  const Parts parts(turns);
  if (!parts.is_finite()) {
    return not_a_number;
  }
  // The angle has two bits for the quadrant and 23 within it. Whole turns overflow and are dropped.
  const std::uint32_t significand = parts.fraction | 1U << 23;
  const int shift = std::clamp(parts.exponent + 2, -31, 31);
  const std::uint32_t angle = shift >= 0 ? significand << shift : significand >> -shift;
  const std::uint32_t quadrant = (angle >> 23) + quadrants_ahead;
  const std::uint32_t place = ((quadrant & 1U) != 0 ? ~angle : angle) & fraction_mask;
  return to_single(interpolate(sine_table, place), 0, sign ^ ((quadrant & 2U) << 30));
}

struct HighWord {
  explicit HighWord(std::uint64_t bits)
      : sign(bits >> 63 << 63),
        exponent(static_cast<int>((bits >> 52) & 0x7FF) - 1023),
        fraction(static_cast<std::uint32_t>((bits >> 32) & 0xFFFFF) << 3) {}

  bool is_zero() const { return exponent == -1023; }
  bool is_finite() const { return exponent != 1024; }

  std::uint64_t sign;
  int exponent;
  std::uint32_t fraction;
};

constexpr std::uint64_t high_word_nan = std::uint64_t{f32_nan} << 32;
constexpr std::uint64_t double_infinity = std::uint64_t{0x7FF} << 52;

inline std::uint64_t to_high_word(std::int64_t value, int exponent) {
  const std::int64_t word = (std::bit_cast<std::int64_t>(static_cast<double>(value)) >> 32) +
                            (std::int64_t{exponent} - value_bits) * (1 << 20);
  return word < (1 << 20) ? 0 : static_cast<std::uint64_t>(word) << 32;
}

inline float reciprocal(float a) {
  const Parts parts(a);
  if (parts.is_zero()) {
    return std::copysign(HUGE_VALF, a);
  }
  return std::isnan(a)
             ? not_a_number
             : to_single(reciprocal_of_fraction(parts.fraction), -parts.exponent, parts.sign);
}

inline float reciprocal_root(float a) {
  const Parts parts(a);
  if (parts.is_zero()) {
    return std::copysign(HUGE_VALF, a);
  }
  if (parts.sign != 0 || !parts.is_finite()) {
    return a == HUGE_VALF ? 0 : not_a_number;
  }
  return to_single(reciprocal_root_at(place_for_root(parts.exponent, parts.fraction)),
                   -(parts.exponent >> 1));
}

inline float square_root(float a) {
  const Parts parts(a);
  if (parts.is_zero()) {
    return std::copysign(0.0F, a);
  }
  if (parts.sign != 0 || !parts.is_finite()) {
    return a == HUGE_VALF ? a : not_a_number;
  }
  return to_single(interpolate(square_root_table, place_for_root(parts.exponent, parts.fraction)),
                   parts.exponent >> 1);
}

inline float exp2(float a) {
  if (std::isnan(a)) {
    return not_a_number;
  }
  constexpr float beyond_range = 200;
  auto fixed = static_cast<std::int32_t>(std::min(std::fabs(a), beyond_range) * 0x1p23F);
  // A fraction is negated by flipping its bits, which leaves it one too low.
  fixed = a < 0 ? ~fixed + static_cast<std::int32_t>((fixed & fraction_mask) == 0) : fixed;
  return to_single(interpolate(exp2_table, fixed & fraction_mask), fixed >> 23);
}

inline float log2(float a) {
  const Parts parts(a);
  if (parts.is_zero()) {
    return -HUGE_VALF;
  }
  if (parts.sign != 0 || !parts.is_finite()) {
    return a == HUGE_VALF ? a : not_a_number;
  }
  if (a == 1) {
    return 0;
  }
  constexpr std::int64_t kept_bits = ~std::int64_t{15};
  const std::int64_t sum = parts.exponent * fixed_one + interpolate(log2_table, parts.fraction);
  return sum < 0 ? to_single(~sum & kept_bits, 0, sign_mask) : to_single(sum & kept_bits, 0);
}

inline float tanh(float a) {
  // For each binade from 2^-8 up, its first segment. The last number ends the table.
  static constexpr std::array<std::uint32_t, 12> first_segments{0,  1,  2,  3,  5,  7,
                                                                11, 15, 19, 27, 43, 51};
  static_assert(first_segments.back() == tanh_table.size());
  const Parts parts(a);
  if (std::isnan(a)) {
    return not_a_number;
  }
  if (parts.exponent < -8 || parts.exponent > 2) {
    return parts.exponent < 0 ? a : std::copysign(1.0F, a);
  }
  const std::uint32_t first = first_segments[parts.exponent + 8];
  const std::uint32_t count = first_segments[parts.exponent + 9] - first;
  const std::uint32_t place =
      (first << offset_bits) + (parts.fraction * count >> (23 - offset_bits));
  return to_single(interpolate(tanh_table, place), 0, parts.sign);
}

/// These two take an angle in turns.
inline float sine(float turns) { return sine_in_quadrant(turns, 0, Parts(turns).sign); }
inline float cosine(float turns) { return sine_in_quadrant(turns, 1, 0); }

/// These two read and write only the high word of an f64.
inline std::uint64_t reciprocal_of_double(std::uint64_t bits) {
  const HighWord word(bits);
  if (word.is_zero()) {
    return word.sign | double_infinity;
  }
  if (!word.is_finite() && word.fraction != 0) {
    return high_word_nan;
  }
  return word.sign | to_high_word(reciprocal_of_fraction(word.fraction), -word.exponent);
}

inline std::uint64_t reciprocal_root_of_double(std::uint64_t bits) {
  const HighWord word(bits);
  if (word.is_zero()) {
    return word.sign | double_infinity;
  }
  if (word.sign != 0 || !word.is_finite()) {
    return word.sign == 0 && word.fraction == 0 ? 0 : high_word_nan;
  }
  return to_high_word(reciprocal_root_at(place_for_root(word.exponent, word.fraction)),
                      -(word.exponent >> 1));
}

}  // namespace ptxstep::ptx::math::unit
