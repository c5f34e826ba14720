#pragma once

#include <set>

#include "check/core/context.hpp"
#include "check/cpu/check.hpp"
#include "check/cpu/ptx_code.hpp"
#include "check/cpu/unused_loads.hpp"
#include "check/rules/rules.hpp"

namespace ptxstep::ptx {

/// Whether a finding at this op would be reported at the user's call of its function.
inline bool may_be_in_library(const LoweredKernel& kernel, const Op& op) {
  const Origin& origin = kernel.origins[op.origin];
  return !kernel.call_sites.empty() && (origin.line == 0 || origin.in_toolkit);
}

/// For each op, how many from there on need no event but their start, their accesses and their end.
std::vector<std::uint32_t> measure_straight_runs(const Rules& rules);

/// One launch, to be run as often as its findings need.
struct CheckJob {
  const Program& program;
  const LaunchInput& launch;
  const std::vector<CheckedRegion>& regions;
  const CheckSettings& settings;
  RunOptions options;
  Rules rules{program.lowered(), settings.source_lines};
  std::vector<std::uint32_t> straight_runs = measure_straight_runs(rules);
  std::vector<Extent> shared_variables = PtxCode(program.lowered()).shared_variables();
  std::set<std::uint64_t> keep_reads{};  ///< The buffers that are known to be read and written.
  Strictness strictness = settings.is_strict ? Strictness::Strict : Strictness::Lenient;
  UnusedLoads unused_loads{};

  std::unique_ptr<GlobalMemory> fresh_memory() const;
};

}  // namespace ptxstep::ptx
