#pragma once

#include <string>

#include "replay/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// The table, and then the verdict. Long lists and reasons are cut short unless `all` is set.
std::string sweep_as_text(const SweepReport& report, bool all);

/// One JSON object.
std::string sweep_as_json(const SweepReport& report);

/// How many elements differ, and the first of them on sides `a` and `b`.
std::string describe_difference(const BufferReport& buffer, const std::string& a,
                                const std::string& b);

}  // namespace ptxstep::sweep
