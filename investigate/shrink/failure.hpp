#pragma once

#include "harness/launch/nan_detector.hpp"
#include "replay/cut/sameness.hpp"
#include "replay/cut/trial_runner.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::shrink {

/// One way to look for a failure.
struct Attempt {
  DeviceOptions device;
  bool compares = false;            ///< A difference from the recording counts as a failure.
  std::optional<NonFinite> sought;  ///< Such an output is a failure, if the inputs had none.
  RangeSet blocks;  ///< If not empty, only these run, and no memory counts as unwritten.
  std::optional<FindingKind> preferred;
};

/// A failure, and the way of running the launch that reproduces it.
struct Failure {
  std::size_t launch = 0;
  Finding finding;
  Attempt attempt;
  Outcome outcome;
  /// The addresses of the wrong element, if the failure is only a wrong value: a difference from
  /// the recording, or a NaN whose origin no checker saw.
  RangeSet element;
  std::optional<std::size_t> victim;  ///< A later launch that is needed to suspect the overrun.
  std::optional<FindingKind> kind_on_gpu;
};

/// Finds the first failure among some of a snapshot's launches.
class FailureFinder {
 public:
  FailureFinder(const Snapshot& snapshot, TrialRunner& runner, const CompareOptions& compare)
      : snapshot_(snapshot), runner_(runner), compare_(compare) {}

  /// Prefers a recorded failure, then one from a replay, then one from the checkers. The checkers
  /// come first if `device` enables them. Throws InputError, saying why, if there is no failure.
  Failure find(LaunchRange launches, const DeviceOptions& device);

  /// Runs launches `first` to `last` as `attempt` says, and returns the first failure.
  std::optional<Failure> scan(std::size_t first, std::size_t last, const Attempt& attempt);

 private:
  std::optional<Failure> judge(std::size_t number, const RecordedLaunch& recorded,
                               const Attempt& attempt, Outcome outcome);
  std::size_t prepare_checkers(std::size_t first, std::size_t last, const Attempt& attempt);
  std::vector<Attempt> attempts_for(const Launch& launch, const Outcome& known,
                                    const DeviceOptions& device);
  bool is_only_slow(const Failure& failure, const DeviceOptions& device);
  std::optional<Failure> reproduce(std::size_t number, const Outcome& known,
                                   const DeviceOptions& device);
  Failure find_recorded(std::size_t number, const DeviceOptions& device);
  std::optional<Failure> explain_on_cpu(const Failure& failure, const DeviceOptions& device);
  std::optional<Failure> find_unrecorded(std::size_t first, std::size_t last,
                                         const DeviceOptions& device);
  std::string problems_text() const;

  const Snapshot& snapshot_;
  TrialRunner& runner_;
  const CompareOptions& compare_;
  std::map<std::size_t, std::string> problems_;  ///< Why launches could not be run.
};

}  // namespace ptxstep::shrink
