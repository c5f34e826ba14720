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

/// Cuts one launch, which has a cut already, to the blocks and bytes that meet the goal. Nothing if
/// what is left does not meet it after all, as when its results change from run to run.
std::optional<Reduced> reduce(const Launch& launch, const Goal& goal, TrialRunner& runner,
                              const ReduceOptions& options);

/// Of those addresses, the ones whose values the goal depends on.
RangeSet needed_among(const RangeSet& addresses, const Launch& launch, const Goal& goal,
                      TrialRunner& runner, double budget_seconds);

}  // namespace ptxstep::shrink
