#pragma once

#include "check/cpu/job.hpp"

namespace ptxstep::ptx {

/// Checks clusters side by side, with a checker for each host thread, and merges their accesses to
/// global memory. It gives a result only if that is clean. Findings have an order and counts that
/// must not depend on the number of threads, so a launch that may have any is left to one thread.
std::optional<CheckResult> check_side_by_side(CheckJob& job);

}  // namespace ptxstep::ptx
