#pragma once

#include "investigate/step/side.hpp"
#include "replay/result/report.hpp"

namespace ptxstep {

/// For code that has no PTX: puts first in `report`, which compares the two runs, the first store
/// whose value differs and stays in the outputs. Throws TraceError if neither side can be traced.
void find_first_differing_store(Side& a, Side& b, const Tolerance& tolerance, LaunchReport& report);

}  // namespace ptxstep
