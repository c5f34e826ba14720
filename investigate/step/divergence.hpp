#pragma once

#include <optional>
#include <string>

#include "base/enum_names.hpp"
#include "investigate/step/timeline.hpp"

namespace ptxstep {

/// Why two runs diverge.
enum class DivergenceClass : std::uint8_t {
  Contraction,
  Approximate,
  Flush,
  Atomics,
  Unspecified,  ///< The ISA leaves the result open, as for the clock or a NaN's bits.
  Race,
  Unwritten,
  ControlFlow,
  Code,  ///< Two builds compute different things, each as its PTX says.
  Inputs,
  Shape,
  Unexplained,   ///< The machine code does not do what its PTX says.
  Undetermined,  ///< The trace does not show the cause.
};

constexpr EnumNames<DivergenceClass, 13> divergence_class_names{
    {"fused-multiply-add", "approximate", "flush-to-zero", "atomics", "unspecified", "race",
     "unwritten", "control-flow", "code", "inputs", "shape", "unexplained", "undetermined"}};

/// Whether correct code and a correct compiler may cause this kind of difference.
inline bool is_allowed(DivergenceClass kind) { return kind <= DivergenceClass::Unspecified; }

/// The step at which a difference starts: its inputs are the same on both sides.
struct Divergence {
  /// A divergence of lower rank explains the outputs better.
  enum class Rank : std::uint8_t { Cause, Possible, Timing, Placement };

  DivergenceClass kind = DivergenceClass::Undetermined;
  std::string why;
  std::optional<ValueRef> a;  ///< At least one of `a` and `b` is set.
  std::optional<ValueRef> b;
  Rank rank = Rank::Cause;
  std::optional<OtherPlace> other;
  std::optional<std::uint32_t> branch_line;  ///< The line of a branch that the difference flips.
  bool is_placed_in_b = false;               ///< Report the line of `b`, even though `a` is set.
};

}  // namespace ptxstep
