#pragma once

#include <chrono>

#include "base/progress.hpp"
#include "replay/cut/sameness.hpp"
#include "replay/cut/trial_runner.hpp"

namespace ptxstep::shrink {

/// What a launch must go on doing while it is cut: fail with `finding`, or else write `values`.
struct Goal {
  DeviceOptions device;
  std::optional<Finding> finding;
  std::optional<Sites> sites;  ///< All that the checkers may find, if they run.
  RangeSet addresses;
  Bytes values;
  RangeSet pinned;  ///< Data that stays, whatever trials say.
  // The other half of a suspected overrun.
  std::optional<Launch> before;
  std::optional<Launch> after;

  bool is_timeout() const { return finding && ptxstep::is_timeout(*finding); }
  bool is_race() const { return finding && finding->kind == FindingKind::Race; }
  /// Stand-ins could meet it by accident, as a zeroed length may cause a fault of its own.
  bool is_vague() const {
    return !finding || is_timeout() || (!finding->ptx_line && !finding->address);
  }
};

/// Runs cut launches to see whether they meet a goal, within a budget of time.
class Trials {
 public:
  /// With `hurries`, a launch is taken to hang long before the goal's timeout.
  Trials(TrialRunner& runner, Goal goal, double budget_seconds, bool hurries);

  const Goal& goal() const { return goal_; }
  bool is_on_cpu() const { return is_on_cpu_; }
  bool is_spent() const { return std::chrono::steady_clock::now() > deadline_; }
  /// How the trials' device is set up.
  const DeviceOptions& device() const { return hurried_; }

  bool passes(const Launch& launch) { return run_trial(launch, true); }
  /// The same, whatever else the checkers would find.
  bool passes_unchecked(const Launch& launch) { return run_trial(launch, false); }
  /// Whether it runs to its end with nothing of the goal's kind.
  bool is_cured(const Launch& launch);
  /// The outcome, if it meets the goal within the goal's own timeout.
  std::optional<Outcome> confirm(const Launch& launch);

  /// From now on a trial fails if it takes far longer than `launch`, as stand-ins may make it loop
  /// for ever, or if the checkers find more in it. False if `launch` itself does not pass.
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
  DeviceOptions hurried_;
  bool is_on_cpu_;
  std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>> deadline_;
  Progress progress_{"shrinking,", 0, "trial"};
};

}  // namespace ptxstep::shrink
