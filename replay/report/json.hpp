#pragma once

#include "harness/model/json.hpp"
#include "replay/report/report.hpp"

namespace ptxstep {

/// JSON has no numbers for infinity and NaN, so they are strings.
Json json_number(double value);

Json buffer_report_json(const BufferReport& buffer);

}  // namespace ptxstep
