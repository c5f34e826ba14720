#include "ptx/exec/math/integer.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace ptxstep::ptx::math {
namespace {

std::uint32_t bits_in(Type type) { return 8 * width_of(type); }

/// Returns the low `length` bits, sign-extended if `has_sign`.
std::int64_t field_value(std::uint64_t bits, std::uint32_t length, bool has_sign) {
  const std::uint64_t sign = has_sign ? std::uint64_t{1} << (length - 1) : 0;
  return static_cast<std::int64_t>(((bits & low_mask(length)) ^ sign) - sign);
}

std::int64_t product24(const Sources& in, Type type) {
  return field_value(in.a, 24, is_signed(type)) * field_value(in.b, 24, is_signed(type));
}

std::uint64_t dot_product(const Sources& in, const Modes& modes, std::uint32_t count) {
  const std::uint32_t length = 32 / count;
  const std::uint64_t b = in.b >> (16 * modes.variant);
  std::uint64_t sum = in.c;
  for (std::uint32_t i = 0; i < count; ++i) {
    sum += static_cast<std::uint64_t>(
        field_value(in.a >> (length * i), length, is_signed(modes.type)) *
        field_value(b >> (8 * i), 8, is_signed(modes.source_type)));
  }
  return sum;
}

std::uint64_t bounded_count(std::uint64_t count, const Modes& modes) {
  return modes.saturate ? std::min<std::uint64_t>(count, 32) : count % 32;
}

}  // namespace

Int128 integer_value(std::uint64_t bits, Type type) {
  return is_signed(type) ? Int128{field_value(bits, bits_in(type), true)}
                         : Int128{bits & low_mask(bits_in(type))};
}

std::uint64_t clamp_to(Int128 value, Type type) {
  const Int128 greatest = low_mask(bits_in(type) - (is_signed(type) ? 1 : 0));
  return static_cast<std::uint64_t>(
      std::clamp(value, is_signed(type) ? -greatest - 1 : 0, greatest));
}

std::uint64_t add_saturating(const Sources& in, const Modes& modes) {
  return clamp_to(integer_value(in.a, modes.type) + integer_value(in.b, modes.type), modes.type);
}

std::uint64_t subtract_saturating(const Sources& in, const Modes& modes) {
  return clamp_to(integer_value(in.a, modes.type) - integer_value(in.b, modes.type), modes.type);
}

std::uint64_t multiply_high(const Sources& in, const Modes& modes) {
  const Uint128 product = static_cast<Uint128>(integer_value(in.a, modes.type)) *
                          static_cast<Uint128>(integer_value(in.b, modes.type));
  return static_cast<std::uint64_t>(product >> bits_in(modes.type));
}

std::uint64_t multiply24_low(const Sources& in, const Modes& modes) {
  return static_cast<std::uint64_t>(product24(in, modes.type));
}

std::uint64_t multiply24_high(const Sources& in, const Modes& modes) {
  return static_cast<std::uint64_t>(product24(in, modes.type) >> 16);
}

std::uint64_t quotient(const Sources& in, const Modes& modes) {
  return in.b == 0 ? UINT64_MAX
                   : static_cast<std::uint64_t>(integer_value(in.a, modes.type) /
                                                integer_value(in.b, modes.type));
}

std::uint64_t remainder(const Sources& in, const Modes& modes) {
  return in.b == 0 ? UINT64_MAX : in.a - quotient(in, modes) * in.b;
}

std::uint64_t sum_of_absolute_difference(const Sources& in, const Modes& modes) {
  const bool is_less = integer_value(in.a, modes.type) < integer_value(in.b, modes.type);
  return in.c + (is_less ? in.b - in.a : in.a - in.b);
}

std::uint64_t dot_product4(const Sources& in, const Modes& modes) {
  return dot_product(in, modes, 4);
}
std::uint64_t dot_product2(const Sources& in, const Modes& modes) {
  return dot_product(in, modes, 2);
}

std::uint64_t population_count(const Sources& in, const Modes& /*modes*/) {
  return static_cast<std::uint64_t>(std::popcount(in.a));
}

std::uint64_t leading_zeros(const Sources& in, const Modes& modes) {
  return bits_in(modes.type) - static_cast<std::uint64_t>(std::bit_width(in.a));
}

std::uint64_t carryless_multiply_add(const Sources& in, const Modes& modes) {
  Int128 product = 0;
  for (unsigned bit = 0; bit < 64; ++bit) {
    product ^= (in.b >> bit & 1U) != 0 ? Int128{in.a} << bit : 0;
  }
  return static_cast<std::uint64_t>(product >> (64 * modes.variant)) ^ in.c;
}

std::uint64_t reverse_bits(const Sources& in, const Modes& modes) {
  std::uint64_t reversed = 0;
  for (std::uint32_t bit = 0; bit < bits_in(modes.type); ++bit) {
    reversed = (reversed << 1) | ((in.a >> bit) & 1U);
  }
  return reversed;
}

std::uint64_t find_top_bit(const Sources& in, const Modes& modes) {
  const Int128 value = integer_value(in.a, modes.type);
  const auto magnitude = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  return static_cast<std::uint64_t>(std::bit_width(magnitude)) - 1;
}

std::uint64_t find_top_bit_shift(const Sources& in, const Modes& modes) {
  const std::uint64_t top = find_top_bit(in, modes);
  return top == UINT64_MAX ? top : bits_in(modes.type) - 1 - top;
}

std::uint64_t find_nth_set_bit(const Sources& in, const Modes& /*modes*/) {
  const std::int64_t offset = field_value(in.c, 32, true);
  const std::uint64_t step = offset > 0 ? 1 : UINT64_MAX;
  std::int64_t skipped = 0;
  for (std::uint64_t bit = in.b; bit < 32 && (offset != 0 || bit == in.b); bit += step) {
    if (((in.a >> bit) & 1U) != 0 && ++skipped >= std::max(offset, -offset)) {
      return bit;
    }
  }
  return UINT64_MAX;
}

/// Only the 32-bit forms of bfe and bfi ignore all but the low byte of a position or a length.
std::uint64_t extract_field(const Sources& in, const Modes& modes) {
  const std::uint64_t start = std::min<std::uint64_t>(in.b, 64);
  const auto length = static_cast<std::uint32_t>(std::min<std::uint64_t>(in.c, 64));
  const auto shifted = static_cast<std::uint64_t>(integer_value(in.a, modes.type) >> start);
  return length == 0
             ? 0
             : static_cast<std::uint64_t>(field_value(shifted, length, is_signed(modes.type)));
}

std::uint64_t insert_field(const Sources& in, const Modes& modes) {
  const std::uint64_t counted_bits = modes.type == Type::B32 ? 0xFF : UINT32_MAX;
  const std::uint64_t start = in.c & counted_bits;
  if (start >= 64) {
    return in.b;
  }
  const std::uint64_t mask = low_mask(in.d & counted_bits) << start;
  return (in.b & ~mask) | ((in.a << start) & mask);
}

std::uint64_t field_mask(const Sources& in, const Modes& modes) {
  return low_mask(bounded_count(in.b, modes)) << bounded_count(in.a, modes);
}

std::uint64_t extend_field(const Sources& in, const Modes& modes) {
  return extract_field({in.a, 0, bounded_count(in.b, modes)}, modes);
}

std::uint64_t permute_selectors(const Sources& in, const Modes& modes) {
  // Each named mode is four sets of selectors, chosen by the low bits of c.
  constexpr std::array<std::array<std::uint16_t, 4>, 6> selectors_of_mode{{
      {0x3210, 0x4321, 0x5432, 0x6543},
      {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333},
      {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210},
      {0x1010, 0x3232, 0x1010, 0x3232},
  }};
  return selectors_of_mode.at(modes.variant)[in.a % 4];
}

}  // namespace ptxstep::ptx::math
