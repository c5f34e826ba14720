#pragma once

#include "replay/result/report.hpp"
#include "report/html/page.hpp"

namespace ptxstep {

/// The page of `run`, `replay`, `diff` or `step`. The report must outlive it.
html::Page report_page(const Report& report);

}  // namespace ptxstep
