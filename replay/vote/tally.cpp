#include "replay/vote/tally.hpp"

#include <cmath>
#include <unordered_map>

#include "base/text.hpp"

namespace ptxstep::vote {
namespace {

using enum Determinism::Kind;

/// One voter's results for one launch.
struct Vote {
  std::size_t voter = 0;
  std::span<const ResultCount> counts;

  bool is_steady() const { return counts.size() == 1; }
  ResultId only_result() const { return counts.front().result; }
  std::uint64_t runs() const { return runs_besides(std::nullopt); }
  std::uint64_t runs_besides(std::optional<ResultId> result) const {
    std::uint64_t runs = 0;
    for (const ResultCount& count : counts) {
      runs += count.result == result ? 0 : count.runs;
    }
    return runs;
  }
  ResultId commonest_besides(std::optional<ResultId> result) const {
    return std::ranges::max(
               counts, {},
               [&](const ResultCount& count) { return count.result == result ? 0 : count.runs; })
        .result;
  }
};

/// The votes on one launch, of one model or of all.
struct Poll {
  struct Support {
    std::size_t voters = 0;  ///< Those that gave the result at least once.
    std::size_t steady_voters = 0;
    std::size_t usual_voters = 0;  ///< Those that gave it in most of their runs.

    /// A voter that slipped once into another's wrong result must not make that a tie.
    auto strength() const { return std::pair(voters, usual_voters); }
  };

  void add(const Vote& vote) {
    votes.push_back(vote);
    unsteady += vote.is_steady() ? 0 : 1;
    for (const ResultCount& count : vote.counts) {
      ++support[count.result].voters;
      support[count.result].steady_voters += vote.is_steady() ? 1 : 0;
      support[count.result].usual_voters += count.runs > vote.runs_besides(count.result) ? 1 : 0;
    }
  }

  /// The result with the most voters, leaving one aside. There must be another.
  ResultId leader_besides(std::optional<ResultId> result) const {
    return std::ranges::max_element(support, {},
                                    [&](const auto& entry) {
                                      return std::tuple(entry.first != result,
                                                        entry.second.strength(), entry.first);
                                    })
        ->first;
  }

  /// The result of at least two voters and at least half, if no other is as strong.
  std::optional<ResultId> majority() const {
    const ResultId first = leader_besides(std::nullopt);
    const std::size_t voters = support.at(first).voters;
    const bool is_tied = support.size() > 1 && support.at(leader_besides(first)).strength() ==
                                                   support.at(first).strength();
    return voters >= 2 && 2 * voters >= votes.size() && !is_tied ? std::optional(first)
                                                                 : std::nullopt;
  }

  /// Whether the variation looks like a kernel's. Faulty cards are rare, and two of them seldom
  /// give one wrong result now and then.
  bool varies_widely() const {
    const ResultId first = leader_besides(std::nullopt);
    return (unsteady >= 2 && 10 * unsteady >= votes.size()) ||
           std::ranges::any_of(support, [&](const auto& entry) {
             const Support& of_result = entry.second;
             return entry.first != first && of_result.voters >= 2 &&
                    of_result.voters > of_result.steady_voters;
           });
  }

  bool varies_on_most() const { return unsteady >= 2 && 2 * unsteady > votes.size(); }

  /// The one voter that differs from two or more others, all of which always gave one result.
  const Vote* lone_dissenter() const {
    const ResultId first = leader_besides(std::nullopt);
    const std::size_t steady = support.at(first).steady_voters;
    if (steady < 2 || steady + 1 != votes.size()) {
      return nullptr;
    }
    return &*std::ranges::find_if(votes,
                                  [&](const Vote& vote) { return vote.runs_besides(first) != 0; });
  }

  std::vector<Vote> votes;
  std::unordered_map<ResultId, Support> support;
  std::size_t unsteady = 0;
};

/// What one pass over all the ballots shows of a launch. Most launches need nothing more.
struct Survey {
  ResultId first = 0;
  std::size_t voters = 0;
  bool is_unanimous = true;
  bool has_recorded_model = false;
};

/// What is held for and against one voter.
struct Account {
  std::size_t model = 0;
  std::uint64_t launches_run = 0;
  std::uint64_t agreeing = 0;
  std::uint64_t differing = 0;
  std::optional<Place> uncompared;

  std::optional<Split> outvoted;
  std::size_t against = 0;  ///< How many voters outvoted it.
  bool has_always_differed = false;
  bool has_sometimes_differed = false;
  /// Runs that differ in launches that may have a race, and why that is not known.
  std::uint64_t unproven_runs = 0;
  std::string why_unproven;
  bool is_proven = false;

  std::optional<Split> doubted;
  std::string doubt;
};

class Teller {
 public:
  Teller(const Election& election, std::span<const Ballot> ballots,
         const std::function<Determinism(Place)>& determinism)
      : election_(election),
        ballots_(ballots),
        determinism_(determinism),
        surveys_(election.launches.size()),
        accounts_(ballots.size()),
        recorded_model_(number_of_model(election.recorded_on)) {}

  Tally run() {
    for (std::size_t voter = 0; voter < ballots_.size(); ++voter) {
      survey(voter);
    }
    for (Place place = 0; place < surveys_.size(); ++place) {
      const Survey& seen = surveys_[place];
      const bool is_as_recorded =
          election_.launches[place].recorded.value_or(seen.first) == seen.first;
      if (seen.voters == 0) {
        continue;
      }
      if (!seen.is_unanimous || seen.voters == 1 || (!is_as_recorded && seen.has_recorded_model)) {
        examine(place);
      }
      if (seen.is_unanimous && !is_as_recorded && !seen.has_recorded_model) {
        tally_.unlike_recording.push_back(place);
      }
    }
    const auto launches_to_run = static_cast<std::uint64_t>(
        std::ranges::count(election_.launches, "", &ElectionLaunch::problem));
    for (std::size_t voter = 0; voter < ballots_.size(); ++voter) {
      tally_.standings.push_back(standing_of(voter, launches_to_run));
    }
    return std::move(tally_);
  }

 private:
  std::size_t number_of_model(const DeviceInfo& device) {
    return models_.try_emplace(model_and_driver(device), models_.size()).first->second;
  }

  /// Each launch that a voter ran counts as agreeing, until `examine` takes that back.
  void survey(std::size_t voter) {
    Account& account = accounts_[voter];
    account.model = number_of_model(ballots_[voter].voter.device);
    std::optional<Place> last;
    for (const ResultCount& count : ballots_[voter].results) {
      Survey& seen = surveys_.at(count.place);
      seen.first = seen.voters == 0 ? count.result : seen.first;
      seen.is_unanimous = seen.is_unanimous && seen.first == count.result;
      seen.has_recorded_model = seen.has_recorded_model || account.model == recorded_model_;
      if (std::exchange(last, count.place) != count.place) {
        ++seen.voters;
        account.launches_run += election_.launches[count.place].problem.empty() ? 1 : 0;
        ++account.agreeing;
      }
    }
  }

  void examine(Place place) {
    place_ = place;
    known_.reset();
    all_ = {};
    std::map<std::size_t, Poll> by_model;
    for (std::size_t voter = 0; voter < ballots_.size(); ++voter) {
      if (const auto counts = ballots_[voter].results_at(place); !counts.empty()) {
        all_.add({voter, counts});
        by_model[accounts_[voter].model].add({voter, counts});
      }
    }
    if (std::ranges::any_of(by_model,
                            [&](const auto& each) { return is_own_doing(each.second); })) {
      leave_out();
      return;
    }
    std::optional<ResultId> of_earlier_model;
    for (const auto& [model, poll] : by_model) {
      const std::optional<ResultId> result =
          poll.votes.size() == 1 ? judge_alone(poll.votes.front()) : judge(poll);
      if (!result) {
        continue;
      }
      if (model == recorded_model_) {
        judge_recording(*result);
      }
      if (std::exchange(of_earlier_model, result).value_or(*result) != *result &&
          (tally_.models_differ.empty() || tally_.models_differ.back() != place)) {
        tally_.models_differ.push_back(place);
      }
    }
  }

  const Determinism& determinism() {
    return known_ ? *known_ : known_.emplace(determinism_(place_));
  }

  std::optional<ResultId> recorded_for(const Vote& vote) const {
    return accounts_[vote.voter].model == recorded_model_ ? election_.launches[place_].recorded
                                                          : std::nullopt;
  }

  /// Whether the kernel, and not a device, is the cause of what differs among one model's results.
  bool is_own_doing(const Poll& poll) {
    const Vote& first = poll.votes.front();
    if (poll.support.size() == 1) {
      const bool is_unlike_recording =
          recorded_for(first).value_or(first.only_result()) != first.only_result();
      const bool stands_alone =
          all_.support.size() > 1 && all_.support.at(first.only_result()).voters == 1;
      return ((is_unlike_recording || stands_alone) && determinism().kind == Undefined) ||
             (stands_alone && determinism().kind == VariesByDesign);
    }
    if (determinism().kind == VariesByDesign) {
      return poll.lone_dissenter() == nullptr;
    }
    return determinism().kind == Undefined ||
           (determinism().kind == Unknown && poll.varies_widely());
  }

  std::optional<ResultId> fault_of(const Vote& vote) const {
    const std::map<Place, ResultId>& faults = ballots_[vote.voter].faults;
    const auto found = faults.find(place_);
    return found == faults.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<ResultId> result_without_fault() const {
    for (const Vote& vote : all_.votes) {
      if (const auto fault = fault_of(vote); vote.runs_besides(fault) != 0) {
        return vote.commonest_besides(fault);
      }
    }
    return std::nullopt;
  }

  void leave_out() {
    const std::optional<ResultId> finished = result_without_fault();
    for (const Vote& vote : all_.votes) {
      const std::optional<ResultId> fault = fault_of(vote);
      if (fault && finished && determinism().kind != Undefined) {
        // The order of a sum does not explain a crash.
        const std::uint64_t faults = vote.runs() - vote.runs_besides(fault);
        doubt(vote, {place_, *fault, *finished, vote.runs(), faults},
              "it faulted and other runs did not, but the kernel's results vary");
      } else {
        --accounts_[vote.voter].agreeing;
      }
    }
    tally_.varying.push_back({place_, determinism(), all_.support.size()});
  }

  /// Returns the result that the model's voters settle on.
  std::optional<ResultId> judge(const Poll& poll) {
    const std::optional<ResultId> majority = poll.majority();
    for (const Vote& vote : poll.votes) {
      if (!vote.is_steady() && poll.varies_on_most()) {
        doubt(
            vote, majority.value_or(vote.commonest_besides(std::nullopt)),
            "its results vary, but so do those of most voters, though the checkers found no cause");
      } else if (!majority) {
        judge_without_majority(vote, poll);
      } else if (vote.runs_besides(majority) == 0) {
        continue;
      } else if (determinism().kind == VariesByDesign) {
        doubt(vote, *majority, "it alone differs, but " + determinism().reason);
      } else {
        blame(vote, *majority, poll.support.at(*majority).voters);
      }
    }
    return majority;
  }

  void judge_without_majority(const Vote& vote, const Poll& poll) {
    if (vote.is_steady()) {
      doubt(vote, poll.leader_besides(vote.only_result()), "no result has a majority");
      return;
    }
    // Whichever result is right, a device that gives two of them was wrong at least once.
    const std::optional<ResultId> recorded = recorded_for(vote);
    const bool gave_recorded = recorded && vote.runs_besides(recorded) != vote.runs();
    blame(vote, gave_recorded ? *recorded : vote.commonest_besides(std::nullopt), 1);
  }

  /// For the only voter of its model.
  std::optional<ResultId> judge_alone(const Vote& vote) {
    if (!vote.is_steady()) {
      judge_without_majority(vote, all_);
      return std::nullopt;
    }
    const ResultId result = vote.only_result();
    if (all_.support.at(result).voters > 1) {
      return result;
    }
    const std::optional<ResultId> recorded = recorded_for(vote);
    if (all_.votes.size() > 1) {
      doubt(vote, all_.leader_besides(result),
            "it differs from other models or drivers, and no other voter has its model and driver");
    } else if (recorded.value_or(result) != result && determinism().kind != VariesByDesign) {
      doubt(vote, recorded.value(), "it differs from the recording, and there is no third result");
    } else if (vote.runs() == 1 && election_.launches[place_].recorded != result) {
      Account& account = accounts_[vote.voter];
      --account.agreeing;
      account.uncompared = account.uncompared.value_or(place_);
    }
    return std::nullopt;
  }

  /// The recording has no vote, since the card that made it may be among the voters.
  void judge_recording(ResultId result) {
    const ResultId recorded = election_.launches[place_].recorded.value_or(result);
    if (recorded == result || determinism().kind == VariesByDesign) {
      return;
    }
    if (!tally_.recording) {
      tally_.recording = {.verdict = VoterVerdict::Outvoted,
                          .reason = in_launch(place_, "the voters agree on another result"),
                          .split = Split{place_, recorded, result, 1, 1}};
    }
    ++tally_.recording->differing_launches;
  }

  Split split_from(const Vote& vote, ResultId other) const {
    return {place_, vote.commonest_besides(other), other, vote.runs(), vote.runs_besides(other)};
  }

  Account& count_as_differing(const Vote& vote) {
    Account& account = accounts_[vote.voter];
    --account.agreeing;
    ++account.differing;
    return account;
  }

  void doubt(const Vote& vote, const Split& split, std::string_view reason) {
    if (Account& account = count_as_differing(vote); !account.doubted) {
      account.doubted = split;
      account.doubt = in_launch(place_, reason);
    }
  }

  void doubt(const Vote& vote, ResultId other, std::string_view reason) {
    doubt(vote, split_from(vote, other), reason);
  }

  void blame(const Vote& vote, ResultId right, std::size_t against) {
    const Split split = split_from(vote, right);
    Account& account = count_as_differing(vote);
    if (!account.outvoted) {
      account.outvoted = split;
    }
    const bool is_always = split.differing_runs == split.runs;
    account.against = std::max(account.against, against);
    account.has_always_differed = account.has_always_differed || (is_always && split.runs > 1);
    account.has_sometimes_differed = account.has_sometimes_differed || !is_always;
    // A snapshot or a rank has only one run to give, but a device can be asked for more.
    const bool lacks_runs = split.runs == 1 && !ballots_[vote.voter].voter.host.empty();
    if ((is_always && !lacks_runs) || determinism().kind == Shown) {
      account.is_proven = true;
    } else {
      account.unproven_runs += split.differing_runs;
      account.why_unproven = determinism().reason;
    }
  }

  /// A rare race may strike any voter. That all its k strikes hit one of n has the chance n^(1-k).
  static bool is_beyond_chance(const Account& account) {
    constexpr double odds = 20;
    return account.is_proven ||
           std::pow(account.against, static_cast<double>(account.unproven_runs) - 1) >= odds;
  }

  std::string in_launch(Place place, std::string_view what) const {
    return fmt::format("in launch {} ({}), {}", election_.first_launch + place,
                       election_.launches[place].kernel, what);
  }

  Standing blamed_standing(const Account& account) const {
    const Split& split = account.outvoted.value();
    Standing standing{.verdict = VoterVerdict::Outvoted, .split = split};
    standing.reason = in_launch(
        split.place, split.runs == 1 ? "it differs from the majority"
                                     : fmt::format("{} of its {} runs gave another result",
                                                   split.differing_runs, split.runs));
    if (!is_beyond_chance(account)) {
      standing.verdict = VoterVerdict::Undecided;
      standing.reason += fmt::format(
          "; a race could do that, and the kernel was not cleared of one ({}), so it takes more "
          "voters or a larger --repeat",
          account.why_unproven);
    } else if (account.has_always_differed) {
      standing.verdict = VoterVerdict::Persistent;
    } else if (account.has_sometimes_differed) {
      standing.verdict = VoterVerdict::Transient;
    }
    return standing;
  }

  std::string why_not_tested(std::size_t voter, std::uint64_t launches_to_run) const {
    const Ballot& ballot = ballots_[voter];
    const Account& account = accounts_[voter];
    if (!ballot.problem.empty()) {
      return ballot.problem;
    }
    if (!ballot.is_complete() || account.launches_run < launches_to_run) {
      return fmt::format("its ballot is unfinished, and has {} of {}", account.launches_run,
                         counted(launches_to_run, "launch", "launches"));
    }
    if (account.uncompared) {
      return in_launch(*account.uncompared, "there was nothing to compare its one result with");
    }
    return account.agreeing == 0 ? "every launch was left out of the vote" : "";
  }

  Standing standing_of(std::size_t voter, std::uint64_t launches_to_run) const {
    const Account& account = accounts_[voter];
    Standing standing;
    if (account.outvoted) {
      standing = blamed_standing(account);
    } else if (account.doubted) {
      standing = {VoterVerdict::Undecided, account.doubt, 0, 0, account.doubted};
    } else if (std::string reason = why_not_tested(voter, launches_to_run); !reason.empty()) {
      standing = {VoterVerdict::NotTested, std::move(reason)};
    }
    standing.agreeing_launches = account.agreeing;
    standing.differing_launches = account.differing;
    return standing;
  }

  const Election& election_;
  std::span<const Ballot> ballots_;
  const std::function<Determinism(Place)>& determinism_;
  std::vector<Survey> surveys_;
  std::vector<Account> accounts_;
  std::map<std::string, std::size_t> models_;
  std::size_t recorded_model_;
  Tally tally_;

  // These are of the launch that is being examined.
  Place place_ = 0;
  Poll all_;
  std::optional<Determinism> known_;
};

}  // namespace

std::string model_and_driver(const DeviceInfo& device) {
  std::string text = device.kind == "gpu" ? device.name : fmt::format("cpu ({})", device.name);
  if (device.architecture != 0) {
    text += fmt::format(", sm_{}", device.architecture);
  }
  if (device.multiprocessors != 0) {
    text += fmt::format(", {} SMs", device.multiprocessors);
  }
  if (!device.driver.empty()) {
    text += ", driver " + device.driver;
  }
  if (device.driver_cuda != 0) {
    text += fmt::format(", CUDA {}.{}", device.driver_cuda / 1000, device.driver_cuda % 1000 / 10);
  }
  return text;
}

Tally tally_ballots(const Election& election, std::span<const Ballot> ballots,
                    const std::function<Determinism(Place)>& determinism) {
  return Teller(election, ballots, determinism).run();
}

}  // namespace ptxstep::vote
