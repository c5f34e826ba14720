#pragma once

#include "ptx/exec/machine/launch.hpp"
#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

std::uint64_t worker_count(const LoweredKernel& kernel, const ThreadPlace& place,
                           const RunOptions& options);

/// Runs every block of a launch, with the result that one host thread would give.
RunResult run_grid(const LaunchState& launch, const RunOptions& options);

/// Returns how many blocks fit on that many multiprocessors, ignoring their use of registers.
std::uint64_t max_resident_blocks(const GpuModel& model, const Dim3& block_size,
                                  std::uint32_t multiprocessors);

}  // namespace ptxstep::ptx
