#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "investigate/sweep/table.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::sweep {

struct PtxSurvey {
  /// What the PTX text leaves open. Only a run tells which approximations and atomics matter.
  Nondeterminism nondeterminism;
  /// The module with `.rn` added to the kernel's multiplies and sums that have no rounding
  /// modifier, which forbids any assembler to fuse them. Line numbers are unchanged.
  std::string unfused;
};

/// Whether it is a floating-point `mul`, `add` or `sub` that an assembler may fuse.
bool names_no_rounding(const ptx::Instruction& instruction);

/// The kernel, and each defined function that it may call.
std::vector<const ptx::Function*> reachable_functions(const ptx::Module& module,
                                                      std::string_view kernel);

/// Reads the kernel and every function that it can reach.
PtxSurvey survey_ptx(const ptx::Module& module, std::string_view kernel);

}  // namespace ptxstep::sweep
