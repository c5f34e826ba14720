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
    std::uint64_t number = 0;
    bool may_overlap = false;
    bool writes_to_host = false;
    std::optional<ptx::LaunchAccesses> accesses{};  ///< Set once the CPU has checked it.
  };

  const Planned* primary_of(const Planned& launch) const;
  /// The launches of other streams that may still be running when this one begins.
  std::vector<std::uint64_t> positions_beside(const LaunchOrder& order) const;
  void compare(const Launch& launch, const Planned& other, bool is_dependency,
               Outcome& outcome) const;

  std::map<std::uint64_t, Planned> launches_;  ///< By position.
};

}  // namespace ptxstep
