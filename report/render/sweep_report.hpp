#pragma once

#include <string>

#include "investigate/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// The table, and then the verdict. Long lists and reasons are cut short unless `all` is set.
std::string sweep_as_text(const SweepReport& report, bool all);

/// One JSON object.
std::string sweep_as_json(const SweepReport& report);

}  // namespace ptxstep::sweep
