#pragma once

#include "investigate/shrink/trials.hpp"

namespace ptxstep::shrink {

struct ReduceOptions {
  bool redact = false;
  double budget_seconds = 60;
};

struct Reduced {
  Launch launch;
  Outcome outcome;
  bool ran_out_of_time = false;
};

/// Cuts a launch, whose `cut` must be set, to the blocks and bytes that the goal needs. Returns
/// nothing if the result misses the goal after all, as when its outputs change from run to run.
std::optional<Reduced> reduce(const Launch& launch, const Goal& goal, TrialRunner& runner,
                              const ReduceOptions& options);

/// Returns the subset of `addresses` whose values the goal depends on.
RangeSet needed_among(const RangeSet& addresses, const Launch& launch, const Goal& goal,
                      TrialRunner& runner, double budget_seconds);

}  // namespace ptxstep::shrink
