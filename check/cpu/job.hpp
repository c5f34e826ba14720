#pragma once

#include <set>

#include "check/cpu/check.hpp"
#include "check/rules/rules.hpp"

namespace ptxstep::ptx {

/// One launch, to be run as often as its findings need.
struct CheckJob {
  const Program& program;
  const LaunchInput& launch;
  const std::vector<CheckedRegion>& regions;
  const std::vector<DeviceAddress>& landmarks;
  RunOptions options;
  Rules rules{program.lowered()};
  std::set<std::uint64_t> keep_reads{};  ///< The buffers that are known to be read and written.

  std::unique_ptr<GlobalMemory> fresh_memory() const;
};

}  // namespace ptxstep::ptx
