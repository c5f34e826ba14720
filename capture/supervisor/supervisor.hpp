#pragma once

#include "capture/supervisor/capture_log.hpp"
#include "capture/supervisor/settings.hpp"

namespace ptxstep {

/// Returns half the free space on the snapshot's disk, and at most 64 GiB.
std::uint64_t default_budget(const fs::path& snapshot);

/// Throws SystemError if the guest library is not installed.
fs::path find_injected_library();

/// Runs the program with a guest in each of its processes, and writes their snapshots.
CaptureResult capture_program(CaptureSettings settings);

}  // namespace ptxstep
