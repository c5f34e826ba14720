#pragma once

#include <map>

#include "base/element_type.hpp"
#include "check/rules/definitions.hpp"

namespace ptxstep::ptx {

/// An instruction that yields a math library function's result. A non-finite result of finite
/// arguments originates here, even if no arithmetic produced it.
struct MathCall {
  struct Argument {
    Slot slot = 0;
    ElementType type = ElementType::F32;
    /// The factor by which the function has scaled a negative argument in its register.
    double scale = 1;
    std::optional<std::uint32_t> shadow;  ///< Its shadow register, once those are numbered.
  };

  std::string name;  ///< Empty if the function was inlined.
  ElementType type = ElementType::F32;
  std::vector<Argument> arguments;
  bool has_constant_arguments = false;
  bool gives_upper_half = false;         ///< The result is the upper half of an f64.
  std::optional<bool> chosen_when;       ///< For a select, the predicate that picks the result.
  std::optional<std::uint32_t> line_pc;  ///< Gives the line if this instruction has none.
};

using MathCalls = std::map<const InstructionUses*, MathCall>;

/// For a call that was not inlined, as in a debug build, the instruction is the load of the result.
MathCalls find_math_calls(const Definitions& definitions);

/// Adds the special cases of inlined functions. PTX does not mark them, so they are found by
/// pattern: a test of a polynomial's own input selects a constant in place of the polynomial. A
/// user's mask differs in that it tests something else, or replaces something simpler.
void add_inlined_math_calls(const Definitions& definitions, MathCalls& calls);

}  // namespace ptxstep::ptx
