#pragma once

#include <set>

#include "check/cpu/check.hpp"
#include "harness/cpu/debug_builds.hpp"
#include "harness/cpu/launch_races.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Runs a job's launches under the checkers, and carries what they learn from one to the next.
class LaunchChecker {
 public:
  explicit LaunchChecker(bool is_strict) : is_strict_(is_strict) {}

  /// Records the launch's pointer arguments, since each may be the start of an array.
  void look_ahead(const Launch& launch);

  /// Puts the findings, the footprints and what could not be checked into `outcome`.
  ptx::CheckResult run(const ptx::Program& program, const Launch& launch,
                       const ptx::LaunchInput& input, const ptx::RunOptions& options,
                       Outcome& outcome);

 private:
  /// The state of an initially unwritten buffer, before and after the last launch that held it.
  struct History {
    Blob before;
    Blob after;
    std::vector<ByteRange> unwritten_before;
    std::vector<ByteRange> unwritten_after;
  };

  std::vector<ByteRange> unwritten_in(const Launch& launch, const Buffer& buffer) const;
  void remember_unwritten(const Launch& launch, const std::vector<ptx::CheckedRegion>& regions,
                          const ptx::CheckResult& result, bool is_whole);
  std::vector<DeviceAddress> landmarks_for(const Launch& launch) const;

  bool is_strict_;
  LaunchRaces races_;
  DebugBuilds debug_builds_;
  std::set<DeviceAddress> landmarks_;
  std::map<DeviceAddress, History> histories_;
};

}  // namespace ptxstep
