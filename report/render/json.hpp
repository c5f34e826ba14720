#pragma once

#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// JSON has no numbers for infinity and NaN, so they are strings.
Json json_number(double value);

Json buffer_report_json(const BufferReport& buffer);

}  // namespace ptxstep
