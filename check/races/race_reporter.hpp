#pragma once

#include "check/core/context.hpp"
#include "check/races/race_groups.hpp"

namespace ptxstep::ptx {

/// Two accesses that race.
struct Conflict {
  /// What is wrong, if it is more than that nothing orders them.
  enum class Flaw : std::uint8_t { Unordered, NoProxyFence, NotCoherent };

  WarpStep step;
  unsigned lane = 0;
  ShadowAccess earlier;
  ShadowAccess later;
  Space space = Space::Global;
  std::uint64_t address = 0;
  std::uint64_t value_size = 0;
  Flaw flaw = Flaw::Unordered;
};

/// Returns 2 for one warp, 1 for one block, and otherwise 0.
inline int nearness(const ShadowAccess& a, const ShadowAccess& b) {
  return a.block != b.block ? 0 : 1 + (a.agent / warp_size == b.agent / warp_size ? 1 : 0);
}

/// Turns conflicts into findings, one for each cause.
class RaceReporter {
 public:
  explicit RaceReporter(Context& context) : context_(context), groups_(context.launch.code) {}

  void on(const BlockStart& start) {
    last_polls_.start(start.resident).assign(warp_count_of(start), no_pc);
    first_own_shared_byte_ = start.shared.begin;
  }
  void note_poll(const WarpStep& step) { last_polls_[step.resident][step.warp] = step.pc; }

  void report(const Conflict& conflict);
  /// Reports a conflict that is a use of that idiom, if the check is strict, and else lists it.
  void excuse(std::string_view idiom, const Conflict& conflict);

  /// The threads' own loads that were part of any race.
  const std::set<Pc>& racing_loads() const { return racing_loads_; }

 private:
  Context& context_;
  RaceGroups groups_;
  PerBlock<std::vector<Pc>> last_polls_;  ///< For each warp.
  std::set<Pc> racing_loads_;
  std::uint64_t first_own_shared_byte_ = 0;
};

}  // namespace ptxstep::ptx
