#pragma once

#include <string>
#include <string_view>

#include "ptx/syntax/module.hpp"
#include "replay/sweep/table.hpp"

namespace ptxstep::sweep {

struct PtxSurvey {
  /// Those that the text shows. Which approximations and atomics matter, only a run tells.
  Liberties liberties;
  /// The module with `.rn` on each of the kernel's multiplies and sums that named no rounding,
  /// which forbids any assembler to fuse them. Its lines keep their numbers.
  std::string unfused;
};

/// Reads the kernel and every function that it can reach.
PtxSurvey survey_ptx(const ptx::Module& module, std::string_view kernel);

}  // namespace ptxstep::sweep
