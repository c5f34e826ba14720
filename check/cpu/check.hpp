#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/footprint.hpp"
#include "check/core/launch_accesses.hpp"
#include "check/cpu/checked_region.hpp"
#include "check/rules/source_facts.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::ptx {

struct CheckFinding {
  Finding finding;
  std::uint32_t access_bytes = 0;  ///< The size of a faulting access whose buffer is not known.
  bool rests_on_debug_info = false;
};

struct CheckSettings {
  /// The sorted addresses at which an array may begin inside a buffer.
  std::vector<DeviceAddress> landmarks{};
  bool is_strict = false;  ///< Tolerated idioms are findings too.
  bool records_accesses = false;
  SourceLines source_lines{};
  std::set<Pc> racing_loads{};  ///< Loads that race with another launch, unless they are unused.
};

struct CheckResult {
  RunResult run;
  std::unique_ptr<GlobalMemory> memory;
  std::vector<CheckFinding> findings;             ///< In causal order.
  std::optional<std::size_t> stopping_finding;    ///< Where a GPU would have stopped.
  std::vector<std::vector<ByteRange>> unwritten;  ///< What is still unwritten in each region.
  /// Likewise in each live allocation of malloc, by its address.
  std::map<std::uint64_t, std::vector<ByteRange>> unwritten_in_heap;
  std::vector<Footprint> footprints;
  std::vector<Finding> tolerated;
  LaunchAccesses accesses;             ///< If the settings ask for them.
  bool has_been_lenient = false;       ///< See Context.
  bool has_harmless_branches = false;  ///< Branches on unwritten data made no difference.
  bool blocks_communicate = false;     ///< If so, another schedule may find more.
};

/// Runs a launch under every checker. The program must have been lowered for observation.
CheckResult check(const Program& program, const LaunchInput& launch,
                  const std::vector<CheckedRegion>& regions, const CheckSettings& settings,
                  RunOptions options);

}  // namespace ptxstep::ptx
