#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

// cvt, from `modes.source_type` to `modes.type`, as pure functions of one lane.

namespace ptxstep::ptx::math {

std::uint64_t saturate_integer(const Sources& in, const Modes& modes);
std::uint64_t integer_to_float(const Sources& in, const Modes& modes);
std::uint64_t float_to_integer(const Sources& in, const Modes& modes);
/// If the result is packed, a goes to the high half and b to the low.
std::uint64_t float_to_float(const Sources& in, const Modes& modes);
/// Rounds to a whole number in the same floating-point format.
std::uint64_t round_to_integral(const Sources& in, const Modes& modes);

/// The value of `modes.variant` that stands for .rna.
constexpr std::uint8_t ties_away = 1;
std::uint64_t float_to_tf32(const Sources& in, const Modes& modes);
/// These convert a pair. The variants are e4m3, e5m2, e3m2, e2m3 and e2m1.
std::uint64_t floats_to_tiny(const Sources& in, const Modes& modes);
std::uint64_t tiny_to_halves(const Sources& in, const Modes& modes);
/// These convert a pair of ue8m0, the powers of two that scale blocks of a matrix.
std::uint64_t floats_to_scales(const Sources& in, const Modes& modes);
std::uint64_t scales_to_halves(const Sources& in, const Modes& modes);
double scale_value(std::uint64_t bits);
/// Shifts a and then b into c, each clamped to `modes.count` bits with the sign of `modes.type`.
std::uint64_t pack_saturated(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
