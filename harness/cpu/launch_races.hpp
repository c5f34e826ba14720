#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "check/core/launch_accesses.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Finds the races between launches that may run at the same time: those of different streams, and
/// a programmatic dependent launch with the ones before it.
class LaunchRaces {
 public:
  /// Runs a launch again, and leaves out those loads' accesses where nothing uses their values.
  using Rerun = std::function<ptx::LaunchAccesses(const std::set<ptx::Pc>&)>;

  /// Call this for every launch in order, before any runs.
  void look_ahead(const Launch& launch);
  bool may_overlap(const Launch& launch) const;
  /// Adds the launch's races with the earlier ones that have run.
  void check(const Launch& launch, ptx::LaunchAccesses accesses, Rerun rerun, Outcome& outcome);

 private:
  struct Planned {
    std::string kernel;
    LaunchOrder order;
    std::uint64_t number = 0;
    bool may_overlap = false;
    bool writes_to_host = false;
    std::optional<ptx::LaunchAccesses> accesses{};  ///< Set once the CPU has checked it.
    Rerun rerun{};
    std::set<ptx::Pc> examined_loads{};
  };

  const Planned* primary_of(const Planned& launch) const;
  /// The launches of other streams that may still be running when this one begins.
  std::vector<std::uint64_t> positions_beside(const LaunchOrder& order) const;
  static void drop_unused_loads(Planned& launch, const std::set<ptx::Pc>& racing);
  void compare(const Launch& launch, std::uint64_t position, bool is_dependency, Outcome& outcome);

  std::map<std::uint64_t, Planned> launches_;  ///< By position.
  std::deque<std::uint64_t> with_reruns_;
};

}  // namespace ptxstep
