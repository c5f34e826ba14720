#pragma once

#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// Returns a row for each module whose outputs were compared, in the order of first use, with the
/// greatest error in what it wrote. A module's backward pass has a row of its own.
std::vector<Json> errors_by_module(const Report& report);

}  // namespace ptxstep::html
