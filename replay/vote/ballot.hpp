#pragma once

// What is voted on, and what each voter found.

#include <map>

#include "replay/result/vote_result.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::vote {

/// A digest of the memory that a launch left, or of its kind of fault.
using ResultId = std::uint64_t;
/// A launch's index in Election::launches.
using Place = std::uint32_t;

ResultId result_id(const Outcome& outcome);

struct ElectionLaunch {
  std::string kernel;  ///< As reports show it.
  OperatorSite site;
  std::optional<ResultId> recorded;
  std::string problem;  ///< Why no voter runs it.
};

/// Consecutive launches of one snapshot. It has all that a tally needs of them.
struct Election {
  Digest inputs;  ///< Of the launches' code, shapes, parameters and memory.
  fs::path snapshot;
  DeviceInfo recorded_on;
  std::string recorded_at;
  std::uint64_t first_launch = 0;
  std::vector<ElectionLaunch> launches;
  std::vector<std::string> problems;  ///< What the snapshot lacks.
  std::vector<std::string> notes;

  LaunchRange range() const { return {first_launch, first_launch + launches.size() - 1}; }
};

/// Throws InputError if only chosen blocks ran, so that the snapshot's results cannot vote.
void refuse_partial_results(const Snapshot& snapshot);

/// Throws InputError if the range has no launches.
Election election_of(const Snapshot& snapshot, LaunchRange range);

/// How often a voter got one result from one launch.
struct ResultCount {
  Place place = 0;
  std::uint32_t runs = 0;
  ResultId result = 0;
};

struct Ballot {
  Voter voter;
  Digest inputs;             ///< The election's.
  std::uint64_t serial = 0;  ///< A random number, which tells a copy from a second casting.
  std::uint64_t repeat = 0;  ///< How many runs of each launch it has, or 0 until it is finished.
  double seconds = 0;
  std::string problem;               ///< Why it lacks some runs.
  std::vector<ResultCount> results;  ///< In order of place, and then of result.
  /// For launches whose results were unexpected, why they may vary on a sound device.
  std::map<Place, std::string> may_vary;
  std::map<Place, ResultId> faults;  ///< Those of its results that are faults.

  bool is_complete() const { return repeat != 0 && problem.empty(); }
  /// Adds runs to the count of that result.
  void add(const ResultCount& count);
  std::span<const ResultCount> results_at(Place place) const;
};

/// One worker process, as it describes itself. It shows a task that never reached a device.
struct TaskRecord {
  std::string host;
  std::string seat;  ///< Tells the tasks of a job apart, and is the same when the job is run again.
  std::uint64_t serial = 0;
  std::uint64_t job_tasks = 0;       ///< How many tasks its job has, if the launcher says.
  std::string job_hosts;             ///< Likewise its hosts, as a Slurm host list.
  std::uint64_t host_gpus = 0;       ///< Likewise how many GPUs it is to test on this host.
  std::vector<std::string> ballots;  ///< Its devices' files, once they exist and speak for it.
  bool is_done = false;
  std::string problem;
  std::uint64_t heartbeats = 0;
  std::uint64_t launches_done = 0;
  double ballot_seconds = 0;  ///< The longest that one of its finished ballots took.
};

std::uint64_t random_serial();

}  // namespace ptxstep::vote
