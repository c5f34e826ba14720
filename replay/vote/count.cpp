#include "replay/vote/count.hpp"

#include <chrono>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/vote/host_list.hpp"

namespace ptxstep::vote {
namespace {

constexpr double seconds_for_checkers = 60;
constexpr std::size_t max_results_compared = 32;

/// Answers for a tally whether a disputed launch is deterministic, in a bounded time.
class DeterminismFinder {
 public:
  DeterminismFinder(const Election& election, std::span<const Ballot> ballots,
                    const Evidence& evidence)
      : election_(election), evidence_(evidence) {
    for (const Ballot& ballot : ballots) {
      may_vary_.insert(ballot.may_vary.begin(), ballot.may_vary.end());
    }
  }

  Determinism of(Place place) {
    if (const auto reason = may_vary_.find(place); reason != may_vary_.end()) {
      return {Determinism::Kind::VariesByDesign, reason->second};
    }
    // A kernel that had a race in one launch is not trusted in another that cannot be checked.
    const std::string& kernel = election_.launches[place].kernel;
    Determinism found = check(place);
    if (found.kind == Determinism::Kind::Undefined) {
      undefined_.emplace(kernel, found);
    }
    return found.kind == Determinism::Kind::Unknown && undefined_.contains(kernel)
               ? undefined_.at(kernel)
               : found;
  }

 private:
  Determinism check(Place place) {
    if (seconds_left_ <= 0) {
      return {Determinism::Kind::Unknown, "there was no time to check it"};
    }
    const auto start = std::chrono::steady_clock::now();
    const std::optional<Launch> launch = evidence_.launch(place);
    if (!launch) {
      return {Determinism::Kind::Unknown, "its snapshot is not here"};
    }
    const Progress progress("checking a kernel for races");
    Determinism found = check_determinism(*launch, seconds_for_checkers / 2);
    seconds_left_ -=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return found;
  }

  const Election& election_;
  const Evidence& evidence_;
  std::map<Place, std::string> may_vary_;
  std::map<std::string, Determinism> undefined_;
  double seconds_left_ = seconds_for_checkers;
};

class Counter {
 public:
  Counter(const Election& election, std::span<const Ballot> ballots, const Evidence& evidence,
          const Tracing& tracing)
      : election_(election), ballots_(ballots), evidence_(evidence), tracing_(tracing) {}

  Report run(const fs::path& folder) {
    DeterminismFinder determinism(election_, ballots_, evidence_);
    const Tally tally =
        tally_ballots(election_, ballots_, [&](Place place) { return determinism.of(place); });
    result_.launches = election_.launches.size();
    result_.folder = folder;
    add_voters(tally);
    if (tally.recording) {
      result_.recording = voter_report(
          {.voter = {.name = "the recording", .device = election_.recorded_on}}, *tally.recording);
    }
    add_left_out(tally);
    add_notes(tally);
    add_hosts_to_drain();
    for (auto& [place, launch] : launches_) {
      report_.launches.push_back(std::move(launch));
    }
    report_.vote = std::make_shared<const VoteResult>(std::move(result_));
    return std::move(report_);
  }

 private:
  LaunchReport& report_of(Place place) {
    const ElectionLaunch& launch = election_.launches[place];
    return launches_
        .try_emplace(place, LaunchReport{.launch = election_.first_launch + place,
                                         .kernel = launch.kernel,
                                         .verdict = Verdict::Differs,
                                         .site = launch.site})
        .first->second;
  }

  void add_voters(const Tally& tally) {
    result_.voters.resize(ballots_.size());
    // Only so many results are compared, so those that are blamed come first.
    for (const bool blamed : {true, false}) {
      for (std::size_t i = 0; i < ballots_.size(); ++i) {
        const Standing& standing = tally.standings[i];
        if (is_blamed(standing.verdict) != blamed) {
          continue;
        }
        result_.voters[i] = voter_report(ballots_[i], standing);
        if (standing.verdict == VoterVerdict::NotTested) {
          report_.problems.push_back(ballots_[i].voter.name + ": " + standing.reason);
        }
        if (blamed && !report_.first_cause) {
          report_.first_cause = election_.first_launch + standing.split.value().place;
        }
      }
    }
    if (ballots_.empty()) {
      report_.problems.emplace_back("nobody has voted");
    }
  }

  VoterReport voter_report(const Ballot& ballot, const Standing& standing) {
    VoterReport voter{ballot.voter, standing.verdict, standing.reason, standing.agreeing_launches,
                      standing.differing_launches};
    if (!standing.split) {
      return voter;
    }
    const Split& split = *standing.split;
    LaunchReport& launch = report_of(split.place);
    const Dissent& dissent = voter.dissent.emplace(Dissent{
        launch.launch, launch.kernel, split.runs, split.differing_runs, odd_result(ballot, split)});
    Finding finding = dissent.result.difference.value_or(Finding{});
    finding.message = fmt::format("{} is {}: {}", ballot.voter.name, to_string(standing.verdict),
                                  finding.message.empty() ? standing.reason : finding.message);
    finding.cause = to_string(standing.verdict);
    launch.add(std::move(finding));
    return voter;
  }

  OddResult odd_result(const Ballot& ballot, const Split& split) {
    const std::optional<KeptResult> odd = evidence_.result(split.place, split.own, &ballot);
    const std::optional<KeptResult> other = evidence_.result(split.place, split.other, nullptr);
    if (!odd || !other) {
      return {.snapshot = odd ? odd->snapshot : ""};
    }
    const auto [entry, is_new] = compared_.try_emplace(
        {split.place, odd->snapshot, other->snapshot},
        OddResult{.snapshot = odd->snapshot, .other_snapshot = other->snapshot});
    if (!is_new || compared_.size() > max_results_compared) {
      return entry->second;
    }
    try {
      ComparedResults compared = compare_results(*other, *odd, tracing_);
      entry->second = std::move(compared.odd);
      if (LaunchReport& launch = report_of(split.place); launch.findings.empty()) {
        launch.shape = compared.launch.shape;
        launch.code = compared.launch.code;
        launch.buffers = std::move(compared.launch.buffers);
        kept_contents_.apply(launch);
      }
    } catch (const Error& error) {
      report_.notes.push_back(fmt::format("two results could not be compared: {}", error.what()));
    }
    return entry->second;
  }

  void add_left_out(const Tally& tally) {
    for (Place place = 0; place < election_.launches.size(); ++place) {
      if (const std::string& problem = election_.launches[place].problem; !problem.empty()) {
        LaunchReport& launch = report_of(place);
        launch.verdict = Verdict::NotChecked;
        launch.problem = problem;
        result_.left_out.push_back({launch.launch, launch.kernel, problem});
      }
    }
    for (const auto& [place, determinism, results] : tally.varying) {
      LaunchReport& launch = report_of(place);
      launch.verdict = Verdict::Nondeterministic;
      const bool is_explained = determinism.kind == Determinism::Kind::VariesByDesign ||
                                determinism.kind == Determinism::Kind::Undefined;
      const std::string reason = is_explained ? determinism.reason
                                              : "it varies from run to run on several voters, so "
                                                "the kernel is nondeterministic";
      result_.left_out.push_back({launch.launch, launch.kernel, reason});
      if (determinism.finding) {
        launch.add(*determinism.finding);
      } else if (!is_explained) {
        launch.add({.message = fmt::format("{}; it gave {}", reason, counted(results, "result")),
                    .cause = "nondeterministic"});
      }
    }
    std::ranges::sort(result_.left_out, {}, &LeftOutLaunch::launch);
  }

  std::string name_launches(const std::vector<Place>& places) const {
    const Place first = places.front();
    return fmt::format("launch {} ({}){}", election_.first_launch + first,
                       election_.launches[first].kernel,
                       places.size() == 1 ? "" : fmt::format(" and {} more", places.size() - 1));
  }

  void add_notes(const Tally& tally) {
    std::map<std::string, std::uint64_t> models;
    for (const Ballot& ballot : ballots_) {
      if (!ballot.results.empty()) {
        ++models[model_and_driver(ballot.voter.device)];
      }
    }
    std::vector<std::string> groups;
    groups.reserve(models.size());
    for (const auto& [model, voters] : models) {
      groups.push_back(fmt::format("{} on {}", voters, model));
    }
    if (groups.size() > 1) {
      report_.notes.push_back("these voted apart: " + join_at_most(groups, "; ", 8));
    } else if (groups.size() == 1 && models.begin()->second == 1) {
      report_.notes.emplace_back(
          "with one voter, only its own runs and the recording were there to compare");
    }
    if (!tally.models_differ.empty()) {
      report_.notes.push_back(
          fmt::format("models or drivers differ from one another in {}, which blames no card",
                      name_launches(tally.models_differ)));
    }
    if (!tally.unlike_recording.empty()) {
      report_.notes.push_back(fmt::format(
          "the recording differs in {}, but it was made on {}, and no voter is of that kind",
          name_launches(tally.unlike_recording), model_and_driver(election_.recorded_on)));
    }
  }

  void add_hosts_to_drain() {
    std::vector<std::string> hosts;
    for (const VoterReport& each : result_.voters) {
      const std::string& host = each.voter.host;
      if (!is_blamed(each.verdict) || host.empty()) {
        continue;
      }
      if (fits_in_host_list(host)) {
        hosts.push_back(host);
      } else {
        report_.notes.push_back(fmt::format(
            "the host '{}' should be drained too, but a host list cannot hold its name", host));
      }
    }
    result_.drain = to_host_list(std::move(hosts));
  }

  const Election& election_;
  std::span<const Ballot> ballots_;
  const Evidence& evidence_;
  const Tracing& tracing_;
  Report report_{.side_a = other_side_label,
                 .side_b = odd_side_label,
                 .notes = election_.notes,
                 .problems = election_.problems};
  VoteResult result_;
  std::map<Place, LaunchReport> launches_;
  std::map<std::tuple<Place, fs::path, fs::path>, OddResult> compared_;
  KeptContentsLimit kept_contents_;
};

}  // namespace

Report count_ballots(const Election& election, std::span<const Ballot> ballots,
                     const Evidence& evidence, const Tracing& tracing, const fs::path& folder) {
  return Counter(election, ballots, evidence, tracing).run(folder);
}

}  // namespace ptxstep::vote
