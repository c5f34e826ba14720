#include "replay/vote/snapshot_voters.hpp"

#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/diff/comparison_cache.hpp"
#include "replay/diff/diff.hpp"
#include "replay/vote/count.hpp"

namespace ptxstep::vote {
namespace {

bool ended_alike(const Outcome& a, const Outcome& b, const LaunchReport& compared) {
  if (a.fault || b.fault) {
    return a.fault && b.fault && a.fault->kind == b.fault->kind;
  }
  return compared.verdict != Verdict::Differs;
}

/// Makes a ballot of each snapshot. A result's id is the first snapshot that has it.
class SnapshotBallots {
 public:
  SnapshotBallots(const std::deque<Snapshot>& snapshots, LaunchRange range)
      : snapshots_(snapshots), range_(range), histories_(snapshots.size()) {
    election_ = election_of(longest(), range);
    election_.problems.clear();
    election_.notes.clear();
    for (ElectionLaunch& launch : election_.launches) {
      launch.recorded.reset();
      launch.problem.clear();
    }
    std::ranges::for_each(snapshots, [&](const Snapshot& each) { add_voter(each); });
    Progress progress("comparing", election_.launches.size(), "launches");
    for (Place place = 0; place < election_.launches.size(); ++place, progress.advance()) {
      read_launch(place);
    }
  }

  const Election& election() const { return election_; }
  const std::vector<Ballot>& ballots() const { return ballots_; }

 private:
  /// Snapshots whose launch has the same inputs, by their results.
  struct InputGroup {
    std::size_t first = 0;
    std::map<std::size_t, std::vector<std::size_t>> by_result;
    std::size_t size = 0;
  };

  const Snapshot& longest() const {
    return *std::ranges::max_element(snapshots_, {}, &Snapshot::size);
  }

  void add_voter(const Snapshot& snapshot) {
    refuse_partial_results(snapshot);
    // A run stops at its first fault, so only that or a kill explains a short snapshot.
    const auto ends_in_fault = [&] {
      const std::optional<Outcome> last = snapshot.at(snapshot.size() - 1).outcome;
      return !last || last->fault;
    };
    if (snapshot.size() < range_.end_within(longest().size()) && snapshot.is_finished() &&
        (snapshot.size() == 0 || !ends_in_fault())) {
      throw InputError("{} has {} and {} has {}, so they are not runs of the same inputs",
                       snapshot.name(), counted(snapshot.size(), "launch", "launches"),
                       longest().name(), longest().size());
    }
    Report caveats;
    add_snapshot_caveats(caveats, snapshot, range_);
    std::ranges::copy(caveats.notes, std::back_inserter(election_.notes));
    ballots_.push_back({.voter = {.name = snapshot.name(), .device = snapshot.origin().device},
                        .repeat = 1,
                        .problem = join(caveats.problems, "; ")});
  }

  LaunchReport compare_voters(std::size_t a, std::size_t b) {
    const auto side = [&](std::size_t voter) {
      const RecordedLaunch& recorded = launches_.at(voter);
      const Voter& own = ballots_[voter].voter;
      return LaunchSide{recorded.launch, recorded.outcome, own.device, own.name};
    };
    return compare_launches(number_, side(a), side(b), {}, cache_);
  }

  void note_absence(std::size_t voter, std::string_view why) {
    if (std::string& problem = ballots_[voter].problem; problem.empty()) {
      problem = fmt::format("in launch {}, {}", number_, why);
    }
  }

  void read_launch(Place place) {
    number_ = election_.first_launch + place;
    launches_.clear();
    std::vector<InputGroup> groups;
    for (std::size_t voter = 0; voter < snapshots_.size(); ++voter) {
      if (number_ >= snapshots_[voter].size()) {
        continue;
      }
      RecordedLaunch recorded = snapshots_[voter].at(number_);
      if (!recorded.launch.gaps.empty()) {
        election_.launches[place].problem = "a snapshot lacks " + join(recorded.launch.gaps, ", ");
        return;
      }
      if (!recorded.outcome ||
          (recorded.outcome->fault && recorded.outcome->fault->kind == FindingKind::Hang)) {
        note_absence(voter, "it hung or was cut short");
        continue;
      }
      launches_.emplace(voter, std::move(recorded));
      add_to_group(voter, groups);
    }
    cast_votes(place, groups);
  }

  /// Another build of the same kernel may vote, since each model or toolkit has its own.
  const PriorDifference* difference_in_inputs(std::size_t a, std::size_t b,
                                              const LaunchReport& compared) const {
    const bool is_same_kernel = launches_.at(a).launch.kernel == launches_.at(b).launch.kernel;
    const auto found = std::ranges::find_if(compared.prior, [&](const PriorDifference& each) {
      return each.cause != Cause::Code || !is_same_kernel;
    });
    return found == compared.prior.end() ? nullptr : &*found;
  }

  void note_other_code(std::size_t a, std::size_t b, const LaunchReport& compared) {
    if (!compared.prior.empty() && compared.verdict == Verdict::Differs &&
        with_other_code_.insert(b).second) {
      election_.notes.push_back(
          fmt::format("{} and {} ran different code in launch {} ({}), so their devices may not be "
                      "the cause: {}",
                      snapshots_[a].name(), snapshots_[b].name(), number_, compared.kernel,
                      compared.prior.front().detail));
    }
  }

  void add_to_group(std::size_t voter, std::vector<InputGroup>& groups) {
    for (InputGroup& group : groups) {
      const LaunchReport compared = compare_voters(group.first, voter);
      const PriorDifference* other_inputs = difference_in_inputs(group.first, voter, compared);
      if (other_inputs == nullptr) {
        note_other_code(group.first, voter, compared);
        group.by_result[result_in(group, voter, compared)].push_back(voter);
        ++group.size;
        return;
      }
      refuse_unless_explained(group, voter, compared.kernel, *other_inputs);
    }
    groups.push_back({voter, {{voter, {voter}}}, 1});
  }

  std::size_t result_in(const InputGroup& group, std::size_t voter, const LaunchReport& to_first) {
    for (const auto& [result, voters] : group.by_result) {
      const LaunchReport compared =
          result == group.first ? to_first : compare_voters(result, voter);
      if (compared.verdict == Verdict::NotChecked) {
        note_absence(voter, compared.problem);
      }
      if (ended_alike(launches_.at(result).outcome.value(), launches_.at(voter).outcome.value(),
                      compared)) {
        return result;
      }
    }
    return voter;
  }

  /// A result that differed is a later launch's input, which is no reason to refuse.
  void refuse_unless_explained(const InputGroup& group, std::size_t voter,
                               const std::string& kernel, const PriorDifference& prior) const {
    for (const auto& [result, others] : group.by_result) {
      for (const std::size_t other : others) {
        if (histories_[other] == histories_[voter]) {
          throw InputError(
              "{} and {} cannot vote together, since their inputs differ: in launch {} ({}), the "
              "{}: {}",
              snapshots_[other].name(), snapshots_[voter].name(), number_, kernel,
              prior.cause == Cause::Inputs ? "memory" : to_string(prior.cause), prior.detail);
        }
      }
    }
  }

  void cast_votes(Place place, const std::vector<InputGroup>& groups) {
    // Of each model, only the voters with the commonest inputs can be compared.
    std::map<std::string, std::pair<std::size_t, const InputGroup*>> commonest;
    for (const InputGroup& group : groups) {
      std::map<std::string, std::size_t> counts;
      for_each_voter(group, [&](std::size_t voter, std::size_t) { ++counts[model_of(voter)]; });
      for (const auto& [model, count] : counts) {
        if (count > commonest[model].first) {
          commonest[model] = {count, &group};
        }
      }
    }
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> histories;
    for (const InputGroup& group : groups) {
      for_each_voter(group, [&](std::size_t voter, std::size_t result) {
        histories_[voter] =
            histories.try_emplace({histories_[voter], result}, ++history_count_).first->second;
        if (group.size > 1 && commonest.at(model_of(voter)).second == &group) {
          ballots_[voter].add({place, 1, result});
          if (launches_.at(voter).outcome.value().fault) {
            ballots_[voter].faults[place] = result;
          }
        } else {
          note_absence(voter, "too few others have its inputs, since an earlier result differed");
        }
      });
      if (groups.size() > 1 || group.by_result.size() > 1) {
        note_reason_to_vary(place, group.first);
      }
    }
  }

  template <typename Visit>
  static void for_each_voter(const InputGroup& group, const Visit& visit) {
    for (const auto& [result, voters] : group.by_result) {
      for (const std::size_t voter : voters) {
        visit(voter, result);
      }
    }
  }

  std::string model_of(std::size_t voter) const {
    return model_and_driver(ballots_[voter].voter.device);
  }

  void note_reason_to_vary(Place place, std::size_t voter) {
    Ballot& ballot = ballots_[voter];
    std::string reason =
        reason_to_vary(launches_.at(voter).launch, ballot.voter.device.architecture);
    if (!reason.empty()) {
      ballot.may_vary[place] = std::move(reason);
    }
  }

  const std::deque<Snapshot>& snapshots_;
  LaunchRange range_;
  Election election_;
  std::vector<Ballot> ballots_;
  /// Equal for two snapshots whose results have all been the same so far.
  std::vector<std::size_t> histories_;
  std::size_t history_count_ = 0;
  std::set<std::size_t> with_other_code_;
  ComparisonCache cache_;
  std::uint64_t number_ = 0;
  std::map<std::size_t, RecordedLaunch> launches_;  ///< Each voter's launch of that number.
};

}  // namespace

Report vote_among_snapshots(const std::deque<Snapshot>& snapshots, const VoteOptions& options) {
  const SnapshotBallots read(snapshots, options.launches);
  const std::vector<Ballot>& ballots = read.ballots();
  const std::uint64_t first = read.election().first_launch;
  const Evidence evidence{
      .launch = [&](Place place) -> std::optional<Launch> {
        const auto voter = std::ranges::find_if(
            ballots, [&](const Ballot& each) { return !each.results_at(place).empty(); });
        return snapshots.at(voter - ballots.begin()).at(first + place).launch;
      },
      .result =
          [&](Place place, ResultId result, const Ballot* own) {
            const std::size_t voter = own != nullptr ? own - ballots.data() : result;
            return std::optional(KeptResult{snapshots.at(voter).folder(), first + place});
          }};
  return count_ballots(read.election(), ballots, evidence, options.tracing);
}

}  // namespace ptxstep::vote
