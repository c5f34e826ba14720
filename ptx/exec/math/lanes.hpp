#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

// The common integer instructions, free of branches so that loops over them vectorise.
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

template <typename T>
T absolute_value(T a) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(a);
  return static_cast<T>(a < 0 ? 0 - bits : bits);
}

template <typename T>
std::uint64_t multiply_add_wide(T a, T b, std::uint64_t c) {
  return multiply_wide(a, b) + c;
}

template <typename T>
std::uint32_t multiply_high_word(T a, T b) {
  return static_cast<std::uint32_t>(multiply_wide(a, b) >> 32);
}

/// Divides 32-bit integers in a double, which is precise enough for the truncated quotient.
template <typename T>
std::uint32_t word_quotient(T a, T b) {
  constexpr double wrap = 0x1p32;
  const double whole = std::trunc(static_cast<double>(a) / static_cast<double>(b == 0 ? 1 : b));
  const auto word = static_cast<std::int32_t>(whole >= wrap / 2 ? whole - wrap : whole);
  return static_cast<std::uint32_t>(word) | (b == 0 ? UINT32_MAX : 0);
}

template <typename T>
std::uint32_t word_remainder(T a, T b) {
  const auto product = word_quotient(a, b) * static_cast<std::uint32_t>(b);
  return (static_cast<std::uint32_t>(a) - product) | (b == 0 ? UINT32_MAX : 0);
}

template <typename T>
T sum_with_carry(T a, T b, bool carry) {
  return a + b + (carry ? 1 : 0);
}

template <typename T>
bool carry_of_sum(T a, T b, bool carry) {
  const T sum = sum_with_carry(a, b, carry);
  return (((a & b) | ((a | b) & ~sum)) >> (8 * sizeof(T) - 1)) != 0;
}

template <typename Half>
auto join_halves(Half low, Half high) {
  using Whole = std::conditional_t<sizeof(Half) == 4, std::uint64_t, std::uint32_t>;
  return static_cast<Whole>(low) | static_cast<Whole>(high) << (8 * sizeof(Half));
}

/// The 32 bits from `start` up.
template <typename T>
std::uint32_t bits_from(T a, T start) {
  return static_cast<std::uint32_t>(a >> (start & (8 * sizeof(T) - 1)));
}

template <typename T>
std::uint32_t word_field(T a, std::uint32_t start, std::uint32_t length) {
  const std::uint32_t unused = 32 - minimum(length & 0xFF, 32U);
  const auto at_bottom = static_cast<std::uint32_t>(shift_right(a, start & 0xFF));
  return static_cast<std::uint32_t>(
      shift_right(static_cast<T>(shift_left(at_bottom, unused)), unused));
}

inline std::uint32_t funnel_left(std::uint32_t low, std::uint32_t high, std::uint32_t count) {
  return shift_left(high, count) | shift_right(low, 32 - count);
}

inline std::uint32_t funnel_right(std::uint32_t low, std::uint32_t high, std::uint32_t count) {
  return shift_right(low, count) | shift_left(high, 32 - count);
}

/// Each of four selectors picks one of eight bytes, or with its top bit that byte's sign.
inline std::uint32_t select_bytes(std::uint32_t a, std::uint32_t b, std::uint32_t selectors) {
  const auto pick = [&](std::uint32_t selector) {
    const std::uint32_t byte = (((selector & 4U) != 0 ? b : a) >> (8 * (selector & 3U))) & 0xFF;
    return (selector & 8U) != 0 ? (byte >> 7) * 0xFF : byte;
  };
  return pick(selectors) | pick(selectors >> 4) << 8 | pick(selectors >> 8) << 16 |
         pick(selectors >> 12) << 24;
}

/// Bit n of `table` is the result where the bits of a, b and c, read as a binary number, equal n.
inline std::uint32_t lookup_logic(std::uint32_t a, std::uint32_t b, std::uint32_t c,
                                  std::uint32_t table) {
  const auto choose = [](std::uint32_t by, std::uint32_t one, std::uint32_t zero) {
    return (by & one) | (~by & zero);
  };
  const auto by_c = [&](unsigned row) {
    return choose(c, 0 - ((table >> (row + 1)) & 1U), 0 - ((table >> row) & 1U));
  };
  return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

}  // namespace ptxstep::ptx::math
