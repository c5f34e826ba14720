#include "replay/vote/vote.hpp"

#include <sys/resource.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "harness/gpu/driver.hpp"
#include "replay/vote/ballot_records.hpp"
#include "replay/vote/count.hpp"
#include "replay/vote/job.hpp"
#include "replay/vote/ranks.hpp"
#include "replay/vote/roll.hpp"
#include "replay/vote/slurm.hpp"
#include "replay/vote/snapshot_voters.hpp"
#include "replay/vote/worker.hpp"

namespace ptxstep::vote {
namespace {

/// Counts folders of ballots, with any snapshots that are replays of the same launches.
class FolderCount {
 public:
  FolderCount(const std::vector<fs::path>& paths, const VoteOptions& options,
              std::uint64_t required_runs = 1)
      : options_(options),
        election_(BallotFolder(*std::ranges::find_if(paths, BallotFolder::is_one)).election()) {
    for (const fs::path& path : paths) {
      if (BallotFolder::is_one(path)) {
        add_folder(folders_.emplace_back(path));
      } else {
        add_snapshot(Snapshot(path));
      }
    }
    roll_.require_runs(required_runs);
    roll_.close(options.expected_voters);
  }

  Report run(bool names_folder) {
    const Evidence evidence{
        [&](Place place) { return find_launch(place); },
        [&](Place place, ResultId result, const Ballot*) { return find_result(place, result); }};
    Report report = count_ballots(election_, roll_.ballots(), evidence, options_.tracing,
                                  names_folder ? folders_.front().path() : "");
    std::ranges::copy(roll_.notes(), std::back_inserter(report.notes));
    return report;
  }

 private:
  void check_same_inputs(const Election& other, const fs::path& path) const {
    if (other.inputs != election_.inputs) {
      throw InputError(
          "{} and {} cannot vote together, since their inputs differ", path.string(),
          folders_.empty() ? election_.snapshot.string() : folders_.front().path().string());
    }
  }

  void add_folder(const BallotFolder& folder) {
    check_same_inputs(folder.election(), folder.path());
    roll_.add(folder);
  }

  void add_snapshot(const Snapshot& snapshot) {
    refuse_partial_results(snapshot);
    const Election own = election_of(snapshot, election_.range());
    check_same_inputs(own, snapshot.folder());
    // The recording has no vote of its own, but its launches may be needed from here.
    if (own.recorded_at == election_.recorded_at && snapshot.origin().command != "replay" &&
        std::ranges::equal(own.launches, election_.launches, {}, &ElectionLaunch::recorded,
                           &ElectionLaunch::recorded)) {
      election_.snapshot = own.snapshot;
      return;
    }
    Ballot ballot{.voter = {.name = snapshot.name(), .device = own.recorded_on}, .repeat = 1};
    for (Place place = 0; place < own.launches.size(); ++place) {
      const std::optional<ResultId> result = own.launches[place].recorded;
      if (!result) {
        continue;
      }
      ballot.add({place, 1, *result});
      if (result == election_.launches[place].recorded) {
        continue;
      }
      const std::uint64_t number = own.first_launch + place;
      const RecordedLaunch recorded = snapshot.at(number);
      if (recorded.outcome.value().fault) {
        ballot.faults[place] = *result;
      }
      in_snapshots_.emplace(std::pair(place, *result), KeptResult{snapshot.folder(), number});
      if (std::string reason = reason_to_vary(recorded.launch, own.recorded_on.architecture);
          !reason.empty()) {
        ballot.may_vary[place] = std::move(reason);
      }
    }
    roll_.add(std::move(ballot));
  }

  /// Null if the snapshot that was replayed is gone, or is now another.
  const Snapshot* original() {
    if (!std::exchange(has_sought_original_, true)) {
      try {
        const Election now = election_of(original_.emplace(election_.snapshot), election_.range());
        if (now.inputs != election_.inputs || now.recorded_at != election_.recorded_at) {
          original_.reset();
        }
      } catch (const Error&) {
        original_.reset();
      }
    }
    return original_ ? &*original_ : nullptr;
  }

  std::optional<KeptResult> find_result(Place place, ResultId result) {
    for (const BallotFolder& folder : folders_) {
      if (std::error_code error; fs::exists(folder.snapshot_of(place, result), error)) {
        return {{folder.snapshot_of(place, result), 0, folder.multiprocessors_of(place, result)}};
      }
    }
    if (const auto found = in_snapshots_.find({place, result}); found != in_snapshots_.end()) {
      return found->second;
    }
    if (result == election_.launches[place].recorded && original() != nullptr) {
      return {{election_.snapshot, election_.first_launch + place}};
    }
    return std::nullopt;
  }

  std::optional<Launch> find_launch(Place place) {
    try {
      if (original() != nullptr) {
        return original()->at(election_.first_launch + place).launch;
      }
      const std::optional<ResultId> recorded = election_.launches[place].recorded;
      const auto kept = recorded ? find_result(place, *recorded) : std::nullopt;
      return kept ? std::optional(Snapshot(kept->snapshot).at(kept->launch).launch) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  const VoteOptions& options_;
  Election election_;
  Roll roll_{election_};
  std::vector<BallotFolder> folders_;
  std::map<std::pair<Place, ResultId>, KeptResult> in_snapshots_;
  std::optional<Snapshot> original_;
  bool has_sought_original_ = false;
};

/// As --device names them.
std::vector<std::string> local_devices(const std::string& chosen, std::vector<std::string>& notes) {
  if (chosen == "cpu") {
    return {chosen};
  }
  std::size_t count = 0;
  try {
    count = identify_gpus().size();
  } catch (const NoGpuError& error) {
    if (chosen != "auto") {
      throw NoGpuError("--device {}: {}", chosen, error.what());
    }
    notes.push_back(fmt::format("the CPU voted, and no GPU did: {}", error.what()));
    return {"cpu"};
  } catch (const DriverError& error) {
    throw SystemError("no GPU was tested, since this machine's driver fails: {}", error.what());
  }
  if (const std::optional<std::uint64_t> gpu = chosen_gpu(chosen)) {
    if (*gpu >= count) {
      throw InputError("there is no {}: this machine has {}", chosen, counted(count, "GPU"));
    }
    return {chosen};
  }
  std::vector<std::string> devices;
  devices.reserve(count);
  for (std::size_t ordinal = 0; ordinal < count; ++ordinal) {
    devices.push_back(fmt::format("gpu:{}", ordinal));
  }
  return devices;
}

/// Other nodes can read the snapshot, so they can most likely write beside it.
fs::path folder_beside(const fs::path& snapshot) {
  const fs::path path = snapshot.lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).string() + ".ballots";
}

/// A card that gave the recorded result may have finished before any other voter disputed it.
bool awaits_trace(const VoteResult& result, const BallotFolder& folder) {
  const Election& election = folder.election();
  return std::ranges::any_of(result.voters, [&](const VoterReport& voter) {
    if (voter.verdict != VoterVerdict::Persistent) {
      return false;
    }
    const Dissent& dissent = voter.dissent.value();
    const auto place = static_cast<Place>(dissent.launch - election.first_launch);
    const std::optional<ResultId> recorded = election.launches[place].recorded;
    return recorded && dissent.result.snapshot == folder.snapshot_of(place, *recorded) &&
           folder.lacks_trace(place, *recorded);
  });
}

/// A job's rank or node may have left no snapshot at all.
Report with_missing_voters(Report report, std::uint64_t expected) {
  VoteResult result = *report.vote;
  for (std::uint64_t number = 1; result.voters.size() < expected; ++number) {
    const VoterReport& missing =
        result.voters.emplace_back(VoterReport{.voter = {fmt::format("missing voter {}", number)},
                                               .reason = "no snapshot was given for it"});
    report.problems.push_back(missing.voter.name + ": " + missing.reason);
  }
  report.vote = std::make_shared<const VoteResult>(std::move(result));
  return report;
}

void check_each_is_given_once(const std::vector<fs::path>& paths) {
  std::map<fs::path, fs::path> given;
  for (const fs::path& path : paths) {
    std::error_code error;
    const auto [entry, is_new] = given.try_emplace(fs::canonical(path, error), path);
    if (!error && !is_new) {
      throw InputError("{} and {} are the same, and would be counted twice", entry->second.string(),
                       path.string());
    }
  }
}

/// Each snapshot holds a few files open, and a job may have thousands of ranks.
void allow_many_open_files() {
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

}  // namespace

bool needs_replay(const std::vector<fs::path>& paths) {
  return paths.size() == 1 && !BallotFolder::is_one(paths.front());
}

Report vote_by_replay(const fs::path& snapshot, const VoteOptions& options) {
  // Whatever is wrong with the options is refused before any folder is made.
  chosen_gpu(options.device.name);
  const Election election = election_of(Snapshot(snapshot), options.launches);
  std::vector<std::string> notes;
  std::vector<std::string> devices;
  if (!options.slurm) {
    devices = local_devices(options.device.name, notes);
  } else if (const auto srun = srun_command(*options.slurm, "", {}).front(); !find_on_path(srun)) {
    throw InputError("--slurm: there is no {} on PATH", srun);
  }
  std::optional<ScratchPath> scratch;
  if (!options.folder && !options.slurm) {
    scratch.emplace(fs::temp_directory_path() / ("ptxstep-vote-" + id_text(random_serial())));
  }
  const BallotFolder folder(
      scratch ? scratch->path() : options.folder.value_or(folder_beside(snapshot)), election);
  if (const std::size_t earlier = folder.ballot_files().size(); earlier != 0) {
    notes.push_back(fmt::format("{} held {} already, and only what was missing ran now",
                                folder.path().string(), counted(earlier, "ballot")));
  }
  JobEnd end = options.slurm ? run_slurm_job(folder, snapshot, options)
                             : run_local_job(folder, snapshot, devices, options);
  // A temporary folder stays if it has a result, which may never come again.
  const bool is_kept = !scratch || !folder.places_with_results().empty();
  const auto count = [&] {
    return FolderCount({folder.path()}, options, options.repeat).run(is_kept);
  };
  Report report = count();
  if (end == JobEnd::Finished && awaits_trace(*report.vote, folder)) {
    if (options.slurm) {
      notes.emplace_back("run the same command again to find the instruction and the SM");
    } else {
      end = run_local_job(folder, snapshot, devices, options);
      report = count();
    }
  }
  if (scratch && is_kept) {
    scratch->keep();
  }
  if (end == JobEnd::Interrupted) {
    report.problems.emplace_back("the vote was interrupted, and its job was cancelled");
  } else if (end == JobEnd::GivenUp) {
    notes.emplace_back("tasks that had gone silent were cancelled; --patience waits longer");
  }
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
  return report;
}

Report vote_among(const std::vector<fs::path>& paths, const VoteOptions& options) {
  check_each_is_given_once(paths);
  const bool has_ballots = std::ranges::any_of(paths, BallotFolder::is_one);
  if (has_ballots && options.launches.is_everything() && options.ignore.empty()) {
    return FolderCount(paths, options).run(true);
  }
  if (has_ballots) {
    throw InputError("--launch and --ignore do not go with ballots, which are counted whole");
  }
  allow_many_open_files();
  const std::deque<Snapshot> snapshots(paths.begin(), paths.end());
  if (std::ranges::none_of(snapshots, &Snapshot::fingerprint_batches)) {
    if (!options.ignore.empty()) {
      throw InputError("--ignore is for fingerprints, and these snapshots have none");
    }
    return with_missing_voters(vote_among_snapshots(snapshots, options), options.expected_voters);
  }
  if (!options.launches.is_everything()) {
    throw InputError("--launch does not go with fingerprints");
  }
  return with_missing_voters(vote_among_ranks(snapshots, options), options.expected_voters);
}

}  // namespace ptxstep::vote
