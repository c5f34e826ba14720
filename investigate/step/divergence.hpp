#pragma once

#include <optional>
#include <string>

#include "base/enum_names.hpp"
#include "investigate/step/timeline.hpp"

namespace ptxstep {

/// Why two runs part ways.
enum class DivergenceClass : std::uint8_t {
  Contraction,
  Approximate,
  Flush,
  Atomics,
  Unspecified,  ///< The ISA leaves the result open, as it does the clock's or a NaN's bits.
  Race,
  Unwritten,
  ControlFlow,
  Code,  ///< Two builds compute different things, each as its PTX says.
  Inputs,
  Shape,
  Unexplained,   ///< The machine code does not do what its PTX says.
  Undetermined,  ///< The trace does not show.
};

constexpr EnumNames<DivergenceClass, 13> divergence_class_names{
    {"fused-multiply-add", "approximate", "flush-to-zero", "atomics", "unspecified", "race",
     "unwritten", "control-flow", "code", "inputs", "shape", "unexplained", "undetermined"}};

/// Whether correct code and a correct compiler may differ so.
inline bool is_allowed(DivergenceClass kind) { return kind <= DivergenceClass::Unspecified; }

/// Where a difference starts: what goes into the step is the same on both sides.
struct Divergence {
  /// Any of a lower rank is a better account of the outputs.
  enum class Rank : std::uint8_t { Cause, Possible, Timing, Placement };

  DivergenceClass kind = DivergenceClass::Undetermined;
  std::string why;
  std::optional<ValueRef> a;  ///< At least one is set.
  std::optional<ValueRef> b;
  Rank rank = Rank::Cause;
  std::optional<OtherPlace> other;
  std::optional<std::uint32_t> branch_line;  ///< Of a branch that it sent the other way.
  bool is_placed_in_b = false;  ///< The line to name is that of `b`, though `a` is set.
};

}  // namespace ptxstep
