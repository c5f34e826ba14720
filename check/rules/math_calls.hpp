#pragma once

#include <map>

#include "base/element_type.hpp"
#include "check/rules/definitions.hpp"

namespace ptxstep::ptx {

/// An instruction at which a function of the math library hands over a result. One that is not
/// finite, for arguments that are, is born there, though no arithmetic may have made it.
struct MathCall {
  struct Argument {
    Slot slot = 0;
    ElementType type = ElementType::F32;
    double scale = 1;  ///< The function has multiplied a negative one by this, in its register.
    std::optional<std::uint32_t> shadow;  ///< Among the shadow registers, once those are numbered.
  };

  std::string name;  ///< Lost if the function was inlined.
  ElementType type = ElementType::F32;
  std::vector<Argument> arguments;
  bool has_constant_arguments = false;
  bool gives_upper_half = false;         ///< Of an f64.
  std::optional<bool> chosen_when;       ///< Of a select, which otherwise only passes a value on.
  std::optional<std::uint32_t> line_pc;  ///< Has the call's line, if this instruction has none.
};

using MathCalls = std::map<const InstructionUses*, MathCall>;

/// Of a real call, which is what a debug build makes, it is the load of the result.
MathCalls find_math_calls(const Definitions& definitions);

/// Adds the special cases of functions that were inlined. PTX does not mark those, so one is known
/// by its shape: a constant takes the place of a polynomial, after a test of the polynomial's own
/// input. A mask is chosen by something else, or takes the place of something simpler.
void add_inlined_math_calls(const Definitions& definitions, MathCalls& calls);

}  // namespace ptxstep::ptx
