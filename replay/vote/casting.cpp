#include "replay/vote/casting.hpp"

#include <chrono>

#include "replay/vote/determinism.hpp"
#include "replay/vote/multiprocessor_probe.hpp"

namespace ptxstep::vote {
namespace {

/// More results than this from one launch say nothing new.
constexpr std::size_t max_results_of_a_voter = 8;
/// Another model may differ from the recording in every launch, so few results are kept.
constexpr int max_launches_kept = 4;
constexpr int max_device_errors = 3;
constexpr double seconds_between_saves = 5;
constexpr double seconds_to_trace_on_cpu = 20;

/// A launch that outlasts the limit may only have shared its GPU, so it is no result.
class LaunchTimedOut : public Error {
 public:
  using Error::Error;
};

class Caster {
 public:
  Caster(Ballot& ballot, const Snapshot& snapshot, Device& device, const BallotFolder& folder,
         const VoteOptions& options, const Heartbeat& heartbeat)
      : ballot_(ballot),
        snapshot_(snapshot),
        device_(device),
        folder_(folder),
        options_(options),
        heartbeat_(heartbeat) {}

  void run() {
    if (!ballot_.is_complete() || ballot_.repeat < options_.repeat) {
      add_missing_runs();
    }
    for (const Place place : places_to_trace(ballot_, folder_)) {
      place_ = place;
      trace_recorded_result();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void add_missing_runs() {
    ballot_.repeat = 0;
    ballot_.problem.clear();
    save();
    const std::vector<ElectionLaunch>& launches = folder_.election().launches;
    for (; place_ < launches.size() && errors_ < max_device_errors; ++place_) {
      if (launches[place_].problem.empty() && runs_missing() != 0) {
        try_launch();
      }
      if (seconds_since_saving() > seconds_between_saves) {
        save();
      }
    }
    ballot_.repeat = options_.repeat;
    save();
  }

  /// The recording may be from this very card, which then learns only from others that it differs.
  void trace_recorded_result() {
    try {
      RecordedLaunch recorded = snapshot_.at(number());
      recorded.launch = runnable(recorded.launch);
      if (!why_it_may_vary(recorded.launch).empty()) {
        return;
      }
      recorded.outcome = device_.run(recorded.launch);
      if (!recorded.outcome->fault &&
          result_id(*recorded.outcome) == folder_.election().launches[place_].recorded) {
        add_trace_to_kept(std::move(recorded));
      }
    } catch (const Error&) {
      // The ballot stands, and only the instruction goes unnamed.
      return;
    }
  }

  Launch runnable(Launch launch) {
    std::vector<std::string> notes;
    launch.code = device_.adapt(launch.code, notes);
    device_.check(launch);
    return launch;
  }

  double seconds_since_saving() const {
    return std::chrono::duration<double>(Clock::now() - saved_at_).count();
  }

  void save() {
    ballot_.seconds += seconds_since_saving();
    saved_at_ = Clock::now();
    folder_.write(ballot_);
  }

  std::uint64_t number() const { return folder_.election().first_launch + place_; }

  std::uint64_t runs_missing() const {
    const std::span<const ResultCount> counts = ballot_.results_at(place_);
    if (counts.size() >= (ballot_.may_vary.contains(place_) ? 2 : max_results_of_a_voter)) {
      return 0;
    }
    std::uint64_t runs = 0;
    for (const ResultCount& count : counts) {
      runs += count.runs;
    }
    return options_.repeat - std::min(runs, options_.repeat);
  }

  void try_launch() {
    try {
      test_launch(snapshot_.at(number()));
    } catch (const LaunchTimedOut& error) {
      note_problem(error);
      errors_ = max_device_errors;
    } catch (const UnsupportedError& error) {
      note_problem(error);
    } catch (const Error& error) {
      note_problem(error);
      ++errors_;
    }
  }

  void note_problem(const Error& error) {
    if (ballot_.problem.empty()) {
      ballot_.problem = fmt::format("it could not run launch {} ({}): {}", number(),
                                    folder_.election().launches[place_].kernel, error.what());
    }
  }

  void test_launch(const RecordedLaunch& recorded) {
    const Launch launch = runnable(recorded.launch);
    is_counted_as_kept_ = false;
    const Outcome first = device_.run(launch);
    count_run(recorded, launch, first);
    // The device compares its own runs until one differs. Plain runs then give each its digest.
    bool is_steady = true;
    while (runs_missing() != 0) {
      if (!is_steady) {
        count_run(recorded, launch, device_.run(launch));
        continue;
      }
      const Reruns reruns = device_.rerun(launch, first, runs_missing());
      ballot_.add({place_, static_cast<std::uint32_t>(reruns.same), result_id(first)});
      heartbeat_(place_);
      if (reruns.different) {
        is_steady = false;
        count_run(recorded, launch, *reruns.different);
        keep(recorded, launch, first);
      }
    }
    if (std::exchange(to_trace_, std::nullopt) == place_ && is_steady) {
      add_trace_to_kept({launch, first, recorded.provenance});
    }
  }

  void count_run(const RecordedLaunch& recorded, const Launch& launch, const Outcome& outcome) {
    if (outcome.fault && outcome.fault->kind == FindingKind::Hang) {
      throw LaunchTimedOut(outcome.fault->message);
    }
    const ResultId result = result_id(outcome);
    ballot_.add({place_, 1, result});
    if (outcome.fault) {
      ballot_.faults[place_] = result;
    }
    heartbeat_(place_);
    const std::span<const ResultCount> counts = ballot_.results_at(place_);
    if (counts.size() == 1 && result == folder_.election().launches[place_].recorded) {
      return;
    }
    if (const std::string& reason = why_it_may_vary(launch); !reason.empty()) {
      ballot_.may_vary[place_] = reason;
    }
    if (counts.size() <= 2) {
      keep(recorded, launch, outcome);
    }
  }

  const std::string& why_it_may_vary(const Launch& launch) {
    const auto [entry, is_new] = reasons_.try_emplace({launch.code, launch.kernel});
    if (is_new) {
      entry->second = reason_to_vary(launch, device_.info().architecture);
    }
    return entry->second;
  }

  /// Each kind of surprise has its own allowance, so that one cannot crowd out another.
  bool may_keep_this_launch() {
    const bool is_steady = ballot_.results_at(place_).size() == 1;
    int& kept_if_deterministic = is_steady ? kept_steady_ : kept_unsteady_;
    int& kept = ballot_.may_vary.contains(place_) ? kept_varying_ : kept_if_deterministic;
    if (!is_counted_as_kept_ && kept < max_launches_kept) {
      ++kept;
      is_counted_as_kept_ = true;
    }
    return is_counted_as_kept_;
  }

  Origin own_origin() const {
    return {"replay", {snapshot_.folder()}, ballot_.voter.device, snapshot_.origin().toolkit};
  }

  /// A fault may never come again, so its result is saved at once. The recording's is kept beside
  /// it, for `diff` and `step` to have two snapshots of one launch.
  void keep(const RecordedLaunch& recorded, const Launch& launch, const Outcome& outcome) {
    if (!may_keep_this_launch()) {
      return;
    }
    save();
    try {
      if (folder_.election().launches[place_].recorded && recorded.outcome) {
        folder_.keep(place_, recorded, snapshot_.origin());
      }
      folder_.keep(place_, {launch, outcome, recorded.provenance}, own_origin());
      if (!ballot_.may_vary.contains(place_) && !outcome.fault) {
        to_trace_ = place_;
      }
    } catch (const SystemError&) {
      // The ballot stands without it, and the tally says that the result was not kept.
      kept_steady_ = kept_unsteady_ = kept_varying_ = max_launches_kept;
    }
  }

  void add_trace_to_kept(RecordedLaunch result) {
    // The voter that kept the result may have given it only once, and so be unable to trace it.
    if (!options_.tracing.add || !folder_.claim_trace(place_, result_id(result.outcome.value()))) {
      return;
    }
    save();
    Outcome& outcome = result.outcome.value();
    DeviceOptions for_cpu = options_.device;
    for_cpu.timeout_seconds = seconds_to_trace_on_cpu;
    try {
      if (device_.info().kind == "gpu") {
        if (const auto noted = multiprocessors_of_blocks(device_, result.launch, outcome)) {
          folder_.keep_multiprocessors(place_, result_id(outcome), *noted);
        }
      }
      heartbeat_(place_);
      options_.tracing.add(device_, for_cpu, result.launch, outcome);
      folder_.keep_again(place_, result, own_origin());
    } catch (const Error&) {
      // The result is kept already. Only the instruction goes unnamed.
      return;
    }
  }

  Ballot& ballot_;
  const Snapshot& snapshot_;
  Device& device_;
  const BallotFolder& folder_;
  const VoteOptions& options_;
  const Heartbeat& heartbeat_;
  Clock::time_point saved_at_ = Clock::now();
  std::map<std::pair<std::shared_ptr<const Code>, std::string>, std::string> reasons_;
  Place place_ = 0;
  int errors_ = 0;
  int kept_steady_ = 0;
  int kept_unsteady_ = 0;
  int kept_varying_ = 0;
  bool is_counted_as_kept_ = false;
  std::optional<Place> to_trace_;  ///< The launch whose result is unexpected, and was kept.
};

}  // namespace

std::vector<Place> places_to_trace(const Ballot& ballot, const BallotFolder& folder) {
  std::vector<Place> places;
  for (const Place place : folder.places_with_results()) {
    const std::span<const ResultCount> counts = ballot.results_at(place);
    if (places.size() < max_launches_kept && counts.size() == 1 && !ballot.faults.contains(place) &&
        folder.election().launches.at(place).recorded == counts.front().result &&
        folder.lacks_trace(place, counts.front().result)) {
      places.push_back(place);
    }
  }
  return places;
}

void cast_ballot(Ballot& ballot, const Snapshot& snapshot, Device& device,
                 const BallotFolder& folder, const VoteOptions& options,
                 const Heartbeat& heartbeat) {
  Caster(ballot, snapshot, device, folder, options, heartbeat).run();
}

}  // namespace ptxstep::vote
