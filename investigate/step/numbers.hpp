#pragma once

#include <cstdint>
#include <optional>

#include "ptx/ir/types.hpp"

// Arithmetic on the bits of registers. Packed values are compared in the half that differs.

namespace ptxstep {

struct RealPair {
  ElementType type = ElementType::F32;
  unsigned shift = 0;  ///< The right shift that selects the half of a packed type.
  double a = 0;
  double b = 0;
};

/// Decodes two floats. Returns nothing unless the type is a floating-point one.
std::optional<RealPair> real_pair(std::uint64_t a, std::uint64_t b, ptx::Type type);

/// Returns nothing for integers and NaNs.
std::optional<std::uint64_t> ulps_between(std::uint64_t a, std::uint64_t b, ptx::Type type);

/// Whether `a` and `b` are close enough to be two approximations of one function's result.
bool are_roughly_equal(std::uint64_t a, std::uint64_t b, ptx::Type type);

bool is_subnormal(std::uint64_t bits, ptx::Type type);

/// The distance from 1 to the next number.
double epsilon_of(ElementType type);

}  // namespace ptxstep
