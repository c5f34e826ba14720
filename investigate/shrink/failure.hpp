#pragma once

#include "replay/cut/sameness.hpp"
#include "replay/cut/trial_runner.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::shrink {

/// One way to look for a failure.
struct Attempt {
  DeviceOptions device;
  bool compares = false;   ///< A difference from the recording counts.
  bool seeks_nan = false;  ///< So does a NaN among the outputs, where the inputs had none.
  RangeSet blocks;         ///< If there are any, only they run, and nothing counts as unwritten.
  std::optional<FindingKind> preferred;
};

/// What goes wrong, and how to make it do so.
struct Failure {
  std::size_t launch = 0;
  Finding finding;
  Attempt attempt;
  Outcome outcome;
  /// The addresses of the wrong value, if the failure is no more than that: a difference, or a NaN
  /// that no checker saw made.
  RangeSet element;
  std::optional<std::size_t> victim;  ///< A later launch, without which it is not suspected.
  std::optional<FindingKind> kind_on_gpu;
};

/// Finds the first failure among some of a snapshot's launches.
class FailureFinder {
 public:
  FailureFinder(const Snapshot& snapshot, TrialRunner& runner, const CompareOptions& compare)
      : snapshot_(snapshot), runner_(runner), compare_(compare) {}

  /// The one that was recorded, else one that a replay shows, else one that the checkers find; but
  /// theirs first if `device` asks for them. Throws InputError, saying why, if there is none.
  Failure find(LaunchRange launches, const DeviceOptions& device);

  /// Launches `first` to `last`, in one way only.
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
