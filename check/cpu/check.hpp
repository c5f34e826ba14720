#pragma once

#include <memory>
#include <vector>

#include "base/footprint.hpp"
#include "check/cpu/checked_region.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::ptx {

struct CheckFinding {
  Finding finding;
  std::uint32_t access_bytes = 0;  ///< The size of a faulting access whose buffer is not known.
};

struct CheckResult {
  RunResult run;
  std::unique_ptr<GlobalMemory> memory;
  std::vector<CheckFinding> findings;             ///< In causal order.
  std::optional<std::size_t> stopping_finding;    ///< Where a GPU would have stopped.
  std::vector<std::vector<ByteRange>> unwritten;  ///< What is still unwritten in each region.
  std::vector<Footprint> footprints;
  bool has_harmless_branches = false;  ///< Branches on unwritten data made no difference.
  bool blocks_communicate = false;     ///< If so, another schedule may find more.
};

/// Runs a launch under every checker. The program must have been lowered for observation.
/// `landmarks` are the sorted addresses at which an array may begin inside a buffer.
CheckResult check(const Program& program, const LaunchInput& launch,
                  const std::vector<CheckedRegion>& regions,
                  const std::vector<DeviceAddress>& landmarks, RunOptions options);

}  // namespace ptxstep::ptx
