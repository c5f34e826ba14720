#pragma once

#include "check/cpu/job.hpp"

namespace ptxstep::ptx {

/// Checks clusters in parallel, with a set of checkers for each host thread, and merges their
/// global accesses. Returns a result only if it is clean: the order and counts of findings must not
/// depend on the number of threads, so a launch that may have any is left to one thread.
std::optional<CheckResult> check_in_parallel(CheckJob& job);

}  // namespace ptxstep::ptx
