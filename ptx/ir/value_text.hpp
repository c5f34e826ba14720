#pragma once

#include <string>

#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

/// Decodes the low bits of `bits` as a value of a floating-point type.
double real_value(std::uint64_t bits, ElementType type);
/// Decodes a register. If it packs two 16-bit values, a half that is not finite is preferred.
double register_value(std::uint64_t bits, std::uint32_t width, ElementType type);
/// The bit position of the half that `register_value` chooses: 16 or 0.
unsigned shift_to_worse_half(std::uint64_t bits, std::uint32_t width, ElementType type);
/// The rounded sum of two floating-point registers. Packed halves are added separately.
std::uint64_t add_bits(std::uint64_t a, std::uint64_t b, std::uint32_t width, ElementType type);

/// Formats a value with no more digits than its type needs.
std::string format_real(double value, ElementType type);
/// Formats the bits as a readable value of `type`.
std::string format_bits(std::uint64_t bits, Type type);

}  // namespace ptxstep::ptx
