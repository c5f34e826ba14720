#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

namespace ptxstep::ptx::math {

/// The operations of atom, red and redux. From Exchange on, their order always matters.
enum class Reduction : std::uint8_t {
  Add,
  Minimum,
  Maximum,
  And,
  Or,
  Xor,
  Increment,
  Decrement,
  Exchange,
  CompareAndSwap,
};

/// Returns the new value, given the old one in a. The operation is `modes.variant`. Floating-point
/// sums also depend on whether `modes.space` is global.
std::uint64_t reduce(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
