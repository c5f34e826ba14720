#pragma once

// The parts of a report that only one command fills in. Long lists are cut short unless `all` is
// set.

#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// The table, the notes and then the verdict.
std::string sweep_text(const Report& report, bool all);
void add_sweep_json(const Report& report, Json& json);

/// The failure, what remains and then the sizes.
std::string shrink_text(const Report& report, bool all);
void add_shrink_json(const Report& report, Json& json);

}  // namespace ptxstep
