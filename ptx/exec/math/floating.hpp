#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

// Floating-point instructions as pure functions of one lane, for every type and modifier. A packed
// type applies the function to each half. Any NaN that f32, f16 or bf16 arithmetic gives is the
// positive one with all bits set; f64 passes on a NaN operand, quieted.

namespace ptxstep::ptx::math {

constexpr std::uint32_t f32_nan = 0x7FFFFFFF;
constexpr std::uint64_t f64_nan = 0xFFF8000000000000;
constexpr std::uint64_t f64_quiet_bit = std::uint64_t{1} << 51;

constexpr bool is_packed(Type type) { return type == Type::F16x2 || type == Type::BF16x2; }
/// Returns the type of each half of a packed type, and any other type unchanged.
constexpr Type unpacked(Type type) {
  if (type == Type::F16x2) {
    return Type::F16;
  }
  return type == Type::BF16x2 ? Type::BF16 : type;
}

/// Sets the host's rounding mode for the object's lifetime.
class HostRounding {
 public:
  explicit HostRounding(Rounding rounding);
  HostRounding(const HostRounding&) = delete;
  HostRounding& operator=(const HostRounding&) = delete;
  ~HostRounding();
};

/// Returns the exact value of `bits`. With `flush`, a subnormal number counts as zero.
double float_value(std::uint64_t bits, Type type, bool flush);
/// Rounds once to `modes.type`, then applies .ftz, .sat, .satfinite and .relu.
std::uint64_t float_bits(double value, const Modes& modes);

std::uint64_t float_add(const Sources& in, const Modes& modes);
std::uint64_t float_subtract(const Sources& in, const Modes& modes);
std::uint64_t float_multiply(const Sources& in, const Modes& modes);
std::uint64_t float_multiply_add(const Sources& in, const Modes& modes);
/// fma.oob gives zero if a factor is the special NaN that tensor copies write for out-of-bounds
/// elements.
std::uint64_t float_multiply_add_in_bounds(const Sources& in, const Modes& modes);
std::uint64_t float_divide(const Sources& in, const Modes& modes);
std::uint64_t float_reciprocal(const Sources& in, const Modes& modes);
std::uint64_t float_square_root(const Sources& in, const Modes& modes);
std::uint64_t float_negate(const Sources& in, const Modes& modes);
std::uint64_t float_absolute(const Sources& in, const Modes& modes);

enum class ExtremumOf : std::uint8_t { Values, Magnitudes, MagnitudesWithXorSign };
std::uint64_t float_minimum(const Sources& in, const Modes& modes);
std::uint64_t float_maximum(const Sources& in, const Modes& modes);

enum class FloatTest : std::uint8_t { Finite, Infinite, Number, NotANumber, Normal, Subnormal };
std::uint64_t float_test(const Sources& in, const Modes& modes);

/// `modes.variant` encodes a comparison as the set of these outcomes for which it is true.
constexpr std::uint8_t if_less = 1;
constexpr std::uint8_t if_equal = 2;
constexpr std::uint8_t if_greater = 4;
constexpr std::uint8_t if_unordered = 8;
/// For a packed type, this compares the low halves.
std::uint64_t float_compare(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
