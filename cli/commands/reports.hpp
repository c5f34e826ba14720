#pragma once

// The work of the commands that return a report. The Python module calls these too.

#include "cli/common/arguments.hpp"
#include "replay/result/report.hpp"

namespace ptxstep {

Report report_of_run(const Arguments& arguments);
Report report_of_replay(const Arguments& arguments);
Report report_of_diff(const Arguments& arguments);
Report report_of_step(const Arguments& arguments);
Report report_of_sweep(const Arguments& arguments);

}  // namespace ptxstep
