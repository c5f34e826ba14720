#pragma once

#include <string>

#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

/// The number that the low bits are, in a floating-point type.
double real_value(std::uint64_t bits, ElementType type);
/// The same for a register, which may hold two halves: then one that is not finite, if there is
/// one.
double register_value(std::uint64_t bits, std::uint32_t width, ElementType type);
/// Where in the register that one is: 16 or 0.
unsigned shift_to_worse_half(std::uint64_t bits, std::uint32_t width, ElementType type);
/// The rounded sum of two such registers.
std::uint64_t add_bits(std::uint64_t a, std::uint64_t b, std::uint32_t width, ElementType type);

/// With no more digits than the type needs.
std::string format_real(double value, ElementType type);
/// As a person would want to read a value of that type.
std::string format_bits(std::uint64_t bits, Type type);

}  // namespace ptxstep::ptx
