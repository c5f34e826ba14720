#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

// Integer instructions as pure functions of one lane. `modes.type` gives the width and the sign.

namespace ptxstep::ptx::math {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

constexpr std::uint64_t low_mask(std::uint64_t bits) {
  return bits >= 64 ? UINT64_MAX : (std::uint64_t{1} << bits) - 1;
}

/// The number that `bits` stand for in `type`.
Int128 integer_value(std::uint64_t bits, Type type);
/// The nearest number in the range of `type`, sign-extended.
std::uint64_t clamp_to(Int128 value, Type type);

std::uint64_t add_saturating(const Sources& in, const Modes& modes);
std::uint64_t subtract_saturating(const Sources& in, const Modes& modes);
std::uint64_t multiply_high(const Sources& in, const Modes& modes);
std::uint64_t multiply24_low(const Sources& in, const Modes& modes);
std::uint64_t multiply24_high(const Sources& in, const Modes& modes);
/// On division by zero, both return all ones, as the code that ptxas generates does.
std::uint64_t quotient(const Sources& in, const Modes& modes);
std::uint64_t remainder(const Sources& in, const Modes& modes);
std::uint64_t sum_of_absolute_difference(const Sources& in, const Modes& modes);
/// a has `modes.type` and b `modes.source_type`. In dp2a, variant 1 takes the high half of b.
std::uint64_t dot_product4(const Sources& in, const Modes& modes);
std::uint64_t dot_product2(const Sources& in, const Modes& modes);

std::uint64_t population_count(const Sources& in, const Modes& modes);
std::uint64_t leading_zeros(const Sources& in, const Modes& modes);
/// Variant 0 takes the product's low half, and 1 its high half.
std::uint64_t carryless_multiply_add(const Sources& in, const Modes& modes);
std::uint64_t reverse_bits(const Sources& in, const Modes& modes);
std::uint64_t find_top_bit(const Sources& in, const Modes& modes);
std::uint64_t find_top_bit_shift(const Sources& in, const Modes& modes);
std::uint64_t find_nth_set_bit(const Sources& in, const Modes& modes);
std::uint64_t extract_field(const Sources& in, const Modes& modes);
std::uint64_t insert_field(const Sources& in, const Modes& modes);
/// In these two, `modes.saturate` stands for .clamp, and its absence for .wrap.
std::uint64_t field_mask(const Sources& in, const Modes& modes);
std::uint64_t extend_field(const Sources& in, const Modes& modes);

/// Returns the byte selectors for operand a in prmt's mode .f4e, .b4e, .rc8, .ecl, .ecr or .rc16.
std::uint64_t permute_selectors(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
