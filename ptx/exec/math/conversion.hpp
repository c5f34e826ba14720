#pragma once

#include <cstdint>

#include "ptx/exec/op.hpp"

// cvt, from `modes.source_type` to `modes.type`, as pure functions of one lane.

namespace ptxstep::ptx::math {

std::uint64_t saturate_integer(const Sources& in, const Modes& modes);
std::uint64_t integer_to_float(const Sources& in, const Modes& modes);
std::uint64_t float_to_integer(const Sources& in, const Modes& modes);
/// To a packed type, a goes to the high half and b to the low.
std::uint64_t float_to_float(const Sources& in, const Modes& modes);
/// To an integer in the same format.
std::uint64_t round_to_integral(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
