#pragma once

#include <cstdint>
#include <optional>

#include "ptx/ir/types.hpp"

// Arithmetic on the bits of registers. A packed type is taken at the half in which they differ.

namespace ptxstep {

struct RealPair {
  ElementType type = ElementType::F32;
  unsigned shift = 0;  ///< To that half.
  double a = 0;
  double b = 0;
};

/// Nothing unless the type is a floating-point one.
std::optional<RealPair> real_pair(std::uint64_t a, std::uint64_t b, ptx::Type type);

/// Nothing for integers and NaNs.
std::optional<std::uint64_t> ulps_between(std::uint64_t a, std::uint64_t b, ptx::Type type);

/// Whether two ways of approximating one function could give them.
bool are_roughly_equal(std::uint64_t a, std::uint64_t b, ptx::Type type);

bool is_subnormal(std::uint64_t bits, ptx::Type type);

/// The distance from 1 to the next number.
double epsilon_of(ElementType type);

}  // namespace ptxstep
