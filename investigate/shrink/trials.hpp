#pragma once

#include <chrono>

#include "base/progress.hpp"
#include "replay/cut/reach.hpp"
#include "replay/cut/sameness.hpp"
#include "replay/cut/trial_runner.hpp"

namespace ptxstep::shrink {

/// What a launch must still do after each cut: fail with `finding`, or else write `values`.
struct Goal {
  DeviceOptions device;
  std::optional<Finding> finding;
  std::optional<Sites> sites;  ///< The only findings allowed, if the checkers run.
  RangeSet addresses;
  Bytes values;
  RangeSet pinned;  ///< Data that is always kept, whatever the trials show.
  // A suspected overrun involves two launches. The other one runs before or after each trial.
  std::optional<Launch> before;
  std::optional<Launch> after;

  bool is_timeout() const { return finding && ptxstep::is_timeout(*finding); }
  bool is_race() const { return finding && finding->kind == FindingKind::Race; }
  /// Whether stand-in values could meet the goal by accident. For example, a zeroed length may
  /// cause a different fault.
  bool is_vague() const {
    return !finding || is_timeout() || (!finding->ptx_line && !finding->address);
  }
};

/// Runs cut launches to see whether they meet a goal, within a budget of time.
class Trials {
 public:
  /// With `uses_short_timeout`, a trial counts as a hang long before the goal's timeout.
  Trials(TrialRunner& runner, Goal goal, double budget_seconds, bool uses_short_timeout);

  const Goal& goal() const { return goal_; }
  bool is_on_cpu() const { return is_on_cpu_; }
  bool is_spent() const { return std::chrono::steady_clock::now() > deadline_; }
  /// The device options that trials run with, including any shortened timeout.
  const DeviceOptions& device() const { return has_short_timeout_; }

  /// What the launch needs for its goal. Nothing if it cannot be measured.
  std::optional<Reach> measure_reach(const Launch& launch);

  bool passes(const Launch& launch) { return run_trial(launch, true); }
  /// Like `passes`, but ignores any new findings of the checkers.
  bool passes_unchecked(const Launch& launch) { return run_trial(launch, false); }
  /// Whether the launch finishes without a fault and without a finding of the goal's kind.
  bool is_cured(const Launch& launch);
  /// Runs the launch with the goal's full timeout, and returns the outcome if it meets the goal.
  std::optional<Outcome> confirm(const Launch& launch);

  /// Later trials fail if they take far longer than `launch` (stand-ins may cause an endless loop),
  /// or if the checkers find more in them. Returns false if `launch` itself misses the goal.
  bool take_as_baseline(const Launch& launch);

 private:
  struct Seen {
    Outcome outcome;
    std::vector<Finding> findings;
  };

  bool run_trial(const Launch& launch, bool minds_checkers);
  Seen observe(const Launch& launch, const DeviceOptions& device);
  bool meets_goal(const Launch& launch, const Seen& seen) const;
  DeviceOptions checking_device() const;

  TrialRunner& runner_;
  Goal goal_;
  DeviceOptions has_short_timeout_;
  bool is_on_cpu_;
  std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>> deadline_;
  Progress progress_{"shrinking,", 0, "trial"};
};

}  // namespace ptxstep::shrink
