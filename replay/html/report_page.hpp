#pragma once

#include "replay/html/page.hpp"
#include "replay/report/report.hpp"

namespace ptxstep {

/// The page of `run`, `replay`, `diff` or `step`. The report must outlive it.
html::Page report_page(const Report& report);

}  // namespace ptxstep
