#pragma once

#include "capture/supervisor/capture_log.hpp"
#include "capture/supervisor/settings.hpp"

namespace ptxstep {

/// Half the room that is left where a snapshot would go, and at most 64 GiB.
std::uint64_t default_budget(const fs::path& snapshot);

/// Throws SystemError if it is not installed.
fs::path find_injected_library();

/// Runs the program with a guest in each of its processes, and writes the snapshots that they give
/// the memory for.
CaptureResult capture_program(CaptureSettings settings);

}  // namespace ptxstep
