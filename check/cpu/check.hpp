#pragma once

#include <memory>
#include <vector>

#include "base/footprint.hpp"
#include "check/cpu/checked_region.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::ptx {

struct CheckFinding {
  Finding finding;
  std::uint32_t access_bytes = 0;  ///< Of a faulting access whose buffer is not known.
};

struct CheckResult {
  RunResult run;
  std::unique_ptr<GlobalMemory> memory;
  std::vector<CheckFinding> findings;             ///< In causal order.
  std::optional<std::size_t> stopping_finding;    ///< That at which a GPU would have stopped.
  std::vector<std::vector<ByteRange>> unwritten;  ///< For each region, what still is.
  std::vector<Footprint> footprints;
  bool has_harmless_branches = false;  ///< On unwritten data, which end alike either way.
  bool blocks_communicate = false;     ///< So another schedule may find more.
};

/// Runs a launch under every checker. The program must have been lowered to be observed. At each of
/// `landmarks`, in rising order, an array may begin inside a buffer.
CheckResult check(const Program& program, const LaunchInput& launch,
                  const std::vector<CheckedRegion>& regions,
                  const std::vector<DeviceAddress>& landmarks, RunOptions options);

}  // namespace ptxstep::ptx
