#pragma once

#include <map>

#include "check/core/launch_accesses.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Finds the races between launches that may run at the same time: those of different streams, and
/// a programmatic dependent launch with the ones before it.
class LaunchRaces {
 public:
  /// Call this for every launch in order, before any runs.
  void look_ahead(const Launch& launch);
  bool may_overlap(const Launch& launch) const;
  /// Adds the launch's races with the earlier ones that have run.
  void check(const Launch& launch, ptx::LaunchAccesses accesses, Outcome& outcome);

 private:
  struct Planned {
    std::string kernel;
    LaunchOrder order;
    std::optional<std::uint64_t> previous;  ///< In its stream.
    /// For each stream, its latest launch that comes before this one or is this one.
    std::map<std::uint64_t, std::uint64_t> latest;
    ptx::LaunchAccesses accesses{};
  };

  bool is_ordered(std::uint64_t earlier, const Planned& later) const;
  void compare(const Launch& launch, std::uint64_t earlier, bool is_dependency,
               Outcome& outcome) const;

  std::map<std::uint64_t, Planned> launches_;
  std::map<std::uint64_t, std::uint64_t> last_in_stream_;
  bool has_overlap_ = false;
};

}  // namespace ptxstep
