#include "replay/vote/ranks.hpp"

#include <cmath>
#include <ranges>
#include <regex>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/operators/diff_fingerprints.hpp"
#include "replay/operators/operator_kinds.hpp"
#include "replay/vote/tally.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep::vote {
namespace {

/// Whether it is a parameter that is being updated, or the result of a collective that gives every
/// rank the same.
bool is_replicated_by_nature(const Operator& step, const Tensor& tensor) {
  const std::string name = without(step.site.name, "_");
  if (is_collective(step.site)) {
    return contains(name, "allreduce") || contains(name, "broadcast") ||
           (contains(name, "allgather") && !contains(tensor.argument, "input"));
  }
  return tensor.role == TensorRole::InPlace && tensor.name != tensor.argument &&
         !tensor.name.ends_with(".grad") && !contains(tensor.name, "running_");
}

/// Zeros, masks and counts are often the same on all ranks by chance.
bool is_unlikely_by_chance(const Tensor& tensor, const Fingerprint& call) {
  const double greatest_square = double{call.greatest_magnitude} * call.greatest_magnitude;
  const double in_greatest_squares = call.sum_of_squares / greatest_square;
  return !is_integer(tensor.type) && std::isfinite(in_greatest_squares) &&
         in_greatest_squares != std::round(in_greatest_squares);
}

/// Calls of a collective are numbered by line, so lines that have the same text are kept apart.
std::string site_key(const Operator& step, const Tensor& tensor) {
  const std::uint64_t line = is_collective(step.site) && step.site.host ? step.site.host->line : 0;
  return fmt::format("{}\n{}\n{}", fingerprint_key(step, tensor), describe_shape(tensor), line);
}

/// One output of one place in the program. Ranks' n-th calls of it are compared.
struct OutputSite {
  const FingerprintedOperator* op = nullptr;
  const Tensor* tensor = nullptr;
  std::vector<std::size_t> calls;  ///< In the timeline.
  /// The first call at which any rank differs from the timeline's, and those ranks' digests.
  std::size_t first_split = SIZE_MAX;
  std::map<std::size_t, ResultId> split_digests;
  std::vector<std::uint64_t> calls_of_rank;
  /// A collective's result has a fingerprint only if it was read. These calls have one on all
  /// ranks.
  const std::set<std::uint64_t>* common_calls = nullptr;

  bool is_replicated() const { return is_replicated_by_nature(op->op, *tensor); }
};

class RankVote {
 public:
  RankVote(const std::deque<Snapshot>& ranks, const VoteOptions& options)
      : ranks_(ranks),
        ignored_(pattern_of(options.ignore)),
        has_other_program_(ranks.size()),
        reached_(ranks.size()) {}

  Report run() {
    // The rank that got furthest gives the timeline, so a rank that died hides nothing.
    std::vector<std::uint64_t> lengths;
    Progress progress("reading", 2 * ranks_.size());
    for (const Snapshot& rank : ranks_) {
      lengths.push_back(survey_rank(rank));
      progress.advance();
    }
    leader_ = std::ranges::max_element(lengths) - lengths.begin();
    operators_ = ranks_[leader_].fingerprinted_operators();
    read_rank(leader_, operators_);
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank, progress.advance()) {
      if (rank != leader_) {
        read_rank(rank, ranks_[rank].fingerprinted_operators());
      }
    }
    return report_on(find_first_break());
  }

 private:
  struct Break {
    const OutputSite* site = nullptr;
    /// False if the ranks never agreed on it, so that it may be sharded.
    bool is_certain = true;
  };

  static std::optional<std::regex> pattern_of(const std::string& text) {
    try {
      return text.empty() ? std::nullopt : std::optional(std::regex(text));
    } catch (const std::regex_error& error) {
      throw InputError("--ignore {}: {}", excerpt(text), error.what());
    }
  }

  bool is_ignored(const Operator& step, const Tensor& tensor) const {
    // std::regex recurses for each character.
    constexpr std::size_t longest_name = 1000;
    const auto matches = [&](const std::string& name) {
      return !name.empty() && std::regex_search(name.substr(0, longest_name), ignored_.value());
    };
    return ignored_ &&
           (matches(step.site.name) || matches(step.site.module) || matches(tensor.name));
  }

  /// Counts a rank's fingerprints, and notes which results of collectives it has.
  std::uint64_t survey_rank(const Snapshot& rank) {
    const std::vector<FingerprintedOperator> operators = rank.fingerprinted_operators();
    std::map<std::string, std::set<std::uint64_t>> own;
    std::uint64_t length = 0;
    for (std::size_t batch = 0; batch < rank.fingerprint_batches(); ++batch) {
      for (const Fingerprint& call : rank.fingerprints(batch)) {
        if (call.op >= operators.size() || call.tensor >= operators[call.op].op.tensors.size()) {
          throw InputError("{}: the snapshot is corrupt: a fingerprint has no operator or tensor",
                           rank.name());
        }
        ++length;
        if (const Operator& step = operators[call.op].op;
            is_collective(step.site) && rank.is_finished()) {
          own[site_key(step, step.tensors[call.tensor])].insert(call.first_launch);
        }
      }
    }
    for (const auto& [key, calls] : own) {
      std::set<std::uint64_t>& common = common_calls_.try_emplace(key, calls).first->second;
      std::erase_if(common, [&](std::uint64_t call) { return !calls.contains(call); });
    }
    return length;
  }

  /// Null for an output that the timeline lacks, or that is ignored.
  OutputSite* site_of(std::size_t rank, const FingerprintedOperator& step, const Tensor& tensor) {
    const std::string key = site_key(step.op, tensor);
    if (rank == leader_ && !is_ignored(step.op, tensor) && !sites_.contains(key)) {
      const auto common = common_calls_.find(key);
      sites_[key] = {.op = &step,
                     .tensor = &tensor,
                     .calls_of_rank = std::vector<std::uint64_t>(ranks_.size()),
                     .common_calls = common != common_calls_.end() ? &common->second : nullptr};
    }
    const auto found = sites_.find(key);
    return found == sites_.end() ? nullptr : &found->second;
  }

  void read_rank(std::size_t rank, const std::vector<FingerprintedOperator>& operators) {
    std::vector<std::vector<OutputSite*>> sites;
    for (const FingerprintedOperator& step : operators) {
      std::vector<OutputSite*>& of_step = sites.emplace_back();
      for (const Tensor& tensor : step.op.tensors) {
        of_step.push_back(site_of(rank, step, tensor));
      }
    }
    for (std::size_t batch = 0; batch < ranks_[rank].fingerprint_batches(); ++batch) {
      for (const Fingerprint& call : ranks_[rank].fingerprints(batch)) {
        if (OutputSite* site = sites[call.op][call.tensor]) {
          add_call(rank, *site, call);
        } else if (const Operator& step = operators[call.op].op;
                   !is_ignored(step, step.tensors[call.tensor])) {
          has_other_program_[rank] = true;
        }
      }
    }
  }

  void add_call(std::size_t rank, OutputSite& site, const Fingerprint& call) {
    if (site.common_calls != nullptr && !site.common_calls->contains(call.first_launch)) {
      uneven_results_ += rank == leader_ ? 1 : 0;
      return;
    }
    const std::size_t number = site.calls_of_rank[rank]++;
    if (rank == leader_) {
      site.calls.push_back(timeline_.size());
      timeline_.push_back(call);
    }
    if (number >= site.calls.size()) {
      return;
    }
    reached_[rank] = std::max(reached_[rank], site.calls[number]);
    if (number <= site.first_split && call.digest != timeline_[site.calls[number]].digest) {
      if (std::exchange(site.first_split, number) != number) {
        site.split_digests.clear();
      }
      site.split_digests[rank] = call.digest;
    }
  }

  static std::size_t time_of_split(const OutputSite* site) {
    return site->calls[site->first_split];
  }

  std::optional<ResultId> digest_at_split(const OutputSite& site, std::size_t rank) const {
    if (site.calls_of_rank[rank] <= site.first_split) {
      return std::nullopt;
    }
    const auto own = site.split_digests.find(rank);
    return own != site.split_digests.end() ? own->second : timeline_[time_of_split(&site)].digest;
  }

  bool has_majority(const OutputSite& site) const {
    std::map<ResultId, std::size_t> counts;
    std::size_t voters = 0;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (const auto digest = digest_at_split(site, rank)) {
        ++counts[*digest];
        ++voters;
      }
    }
    return std::ranges::any_of(counts, [&](const auto& each) { return 2 * each.second > voters; });
  }

  /// Whether the ranks agreed on two different values of it that chance would not give them.
  bool has_moved_in_step(const OutputSite& site) const {
    std::optional<ResultId> seen;
    for (const std::size_t time :
         std::span(site.calls).first(std::min(site.first_split, site.calls.size()))) {
      const Fingerprint& call = timeline_[time];
      if (is_unlikely_by_chance(*site.tensor, call) &&
          std::exchange(seen, call.digest).value_or(call.digest) != call.digest) {
        return true;
      }
    }
    return false;
  }

  std::optional<Break> find_first_break() {
    std::vector<const OutputSite*> splits;
    for (const auto& [key, site] : sites_) {
      if (site.first_split != SIZE_MAX) {
        splits.push_back(&site);
      }
    }
    std::ranges::sort(splits, {}, time_of_split);
    for (const OutputSite* site : splits) {
      const bool has_agreed = site->first_split != 0;
      // An operator with no kernel copies, perhaps each rank's own data from the host.
      const bool is_from_equal_data =
          own_outputs_ == 0 && (has_agreed || (has_majority(*site) && !site->op->kernels.empty()));
      if (site->is_replicated() ? has_agreed || has_majority(*site)
                                : is_from_equal_data || has_moved_in_step(*site)) {
        return Break{site};
      }
      if (site->is_replicated() && never_equal_ == nullptr) {
        never_equal_ = site;
      }
      ++own_outputs_;
    }
    return never_equal_ != nullptr ? std::optional(Break{never_equal_, false}) : std::nullopt;
  }

  /// Whether the rank should have made more calls, given that it has fewer than the timeline. It
  /// may be another stage of a pipeline, and the leader may do more than others, such as logging.
  bool is_due_from(std::size_t rank, const OutputSite& site) const {
    const std::uint64_t own = site.calls_of_rank[rank];
    if (own == 0 && has_other_program_[rank]) {
      return false;
    }
    const auto ahead = static_cast<std::size_t>(std::ranges::count_if(
        site.calls_of_rank, [&](std::uint64_t calls) { return calls > own; }));
    const bool have_most = 2 * ahead > ranks_.size();
    // Having got past it, the rank does not do it, or does not read that collective's result.
    if (own == 0 && site.calls.front() < reached_[rank]) {
      return have_most && !is_collective(site.op->op.site);
    }
    return site.is_replicated() || have_most;
  }

  /// A rank agrees only on outputs that would have shown a fault, and that it shares with another.
  VoterReport voter_before(std::size_t rank, std::size_t end) const {
    const Snapshot& snapshot = ranks_[rank];
    VoterReport voter{{.name = snapshot.name(), .device = snapshot.origin().device},
                      VoterVerdict::Agrees};
    bool is_short = false;
    for (const OutputSite* site : telling_) {
      std::uint64_t of_others = 0;
      for (std::size_t other = 0; other < ranks_.size() && of_others < site->calls.size();
           ++other) {
        of_others = std::max(of_others, other == rank ? 0 : site->calls_of_rank[other]);
      }
      const auto due = static_cast<std::uint64_t>(std::ranges::lower_bound(site->calls, end) -
                                                  site->calls.begin());
      const std::uint64_t own = site->calls_of_rank[rank];
      voter.agreeing_launches += std::min({own, of_others, due, std::uint64_t{site->first_split}});
      is_short = is_short || (own < due && is_due_from(rank, *site));
    }
    if (!snapshot.is_finished() || is_short) {
      voter.reason = "it lacks fingerprints that other ranks have, or is unfinished";
    } else if (!snapshot.notes().empty()) {
      voter.reason = snapshot.notes().front();
    } else if (voter.agreeing_launches == 0) {
      voter.reason = "none of its outputs is known to be one that all ranks should share";
    }
    voter.verdict = voter.reason.empty() ? VoterVerdict::Agrees : VoterVerdict::NotTested;
    return voter;
  }

  Report report_on(const std::optional<Break>& found) {
    Report report{.side_a = "the others", .side_b = "the odd one", .is_by_operator = true};
    VoteResult result{.is_of_ranks = true};
    const std::size_t end = found ? time_of_split(found->site) : timeline_.size();
    for (const auto& [key, site] : sites_) {
      if (own_outputs_ == 0 || site.is_replicated() || has_moved_in_step(site)) {
        telling_.push_back(&site);
      }
    }
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      result.voters.push_back(voter_before(rank, end));
      result.launches = std::max(result.launches, result.voters.back().agreeing_launches);
    }
    if (found) {
      report.launches.push_back(judge_break(*found, result));
    }
    for (const VoterReport& each : result.voters) {
      if (each.verdict == VoterVerdict::NotTested) {
        report.problems.push_back(each.voter.name + ": " + each.reason);
      }
    }
    if (own_outputs_ != 0) {
      report.notes.push_back(fmt::format("{} taken to hold each rank's own data, and not compared",
                                         counted(own_outputs_, "output was", "outputs were")));
    }
    if (uneven_results_ != 0) {
      report.notes.push_back(fmt::format(
          "{} read by only some ranks, and not compared",
          counted(uneven_results_, "result of a collective was", "results of collectives were")));
    }
    if (never_equal_ != nullptr && found && found->is_certain) {
      report.notes.push_back(
          fmt::format("{} differs earlier, but was never equal, and may be sharded",
                      never_equal_->tensor->name));
    }
    report.vote = std::make_shared<const VoteResult>(std::move(result));
    return report;
  }

  std::vector<Standing> tally_break(const OutputSite& site, std::uint64_t launch) const {
    const std::string& name = site.op->op.site.name;
    std::vector<Ballot> ballots;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      Ballot& ballot = ballots.emplace_back(Ballot{{.device = ranks_[rank].origin().device}});
      ballot.repeat = 1;
      if (const auto digest = digest_at_split(site, rank)) {
        ballot.add({0, 1, *digest});
      } else {
        ballot.problem = "it has no such call of " + name;
      }
    }
    const auto determinism = [&](Place) {
      return adds_with_atomics(name)
                 ? Determinism{Determinism::Kind::VariesByDesign, "it adds floats with atomics"}
                 : Determinism{};
    };
    return tally_ballots({.first_launch = launch, .launches = {{name}}}, ballots, determinism)
        .standings;
  }

  /// A copy or a collective has no launch, so it goes by the number of the next.
  std::uint64_t launch_at(std::size_t time) const {
    const auto calls = std::span(timeline_).first(time + 1) | std::views::reverse;
    const auto last = std::ranges::find_if(calls, &Fingerprint::launches);
    if (last == calls.end()) {
      return 0;
    }
    return last->first_launch + (last == calls.begin() ? 0 : last->launches);
  }

  LaunchReport judge_break(const Break& found, VoteResult& result) const {
    const OutputSite& site = *found.site;
    const Fingerprint& call = timeline_[time_of_split(&site)];
    const Operator& step = operators_[call.op].op;
    const Tensor& tensor = step.tensors[call.tensor];
    const std::uint64_t number = launch_at(time_of_split(&site));
    const std::vector<Standing> standings = tally_break(site, number);
    const bool is_decided =
        found.is_certain &&
        std::ranges::any_of(standings, [](const auto& each) { return each.split.has_value(); });
    std::vector<std::string> odd;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      VoterReport& voter = result.voters[rank];
      Standing standing = standings[rank];
      if (!is_decided && digest_at_split(site, rank)) {
        standing = {VoterVerdict::Undecided,
                    found.is_certain ? "the ranks differ, and atomics or their models may be why"
                                     : "the ranks never had the same " + tensor.name};
      }
      if (standing.verdict == VoterVerdict::Agrees && voter.agreeing_launches++ != 0) {
        continue;
      }
      voter.verdict = standing.verdict;
      voter.reason = standing.reason;
      if (is_blamed(voter.verdict) || voter.verdict == VoterVerdict::Undecided) {
        voter.differing_launches = 1;
        voter.dissent = {number, step.site.name, 1, 1};
        odd.push_back(voter.voter.name);
      }
    }
    ++result.launches;
    LaunchReport launch{.launch = number,
                        .is_before_launch = call.launches == 0,
                        .kernel = step.site.name,
                        .verdict = Verdict::Differs,
                        .site = step.site};
    launch.add(
        {.message = fmt::format(
             "{} ({}) should be the same on all ranks, but at its call number {} it differs "
             "on {}{}",
             tensor.name, describe_shape(tensor),
             call.launches == 0 && call.first_launch != 0 ? call.first_launch
                                                          : site.first_split + 1,
             join_at_most(odd, ", ", 4),
             found.is_certain
                 ? ""
                 : "; if it is sharded, or only a group of ranks shares it, skip it with --ignore"),
         .tensor = TensorElement{tensor.name, tensor.type, tensor.shape}});
    return launch;
  }

  const std::deque<Snapshot>& ranks_;
  std::optional<std::regex> ignored_;
  std::vector<bool>
      has_other_program_;  ///< For each rank, whether it has calls that the leader lacks.
  std::vector<std::size_t> reached_;  ///< For each rank, its latest call in the timeline.
  std::map<std::string, std::set<std::uint64_t>> common_calls_;
  std::uint64_t uneven_results_ = 0;
  std::size_t leader_ = 0;
  std::vector<FingerprintedOperator> operators_;  ///< The leader's.
  std::vector<Fingerprint> timeline_;             ///< The leader's calls.
  std::map<std::string, OutputSite> sites_;
  std::vector<const OutputSite*> telling_;  ///< The sites whose agreement is evidence.
  std::uint64_t own_outputs_ = 0;
  const OutputSite* never_equal_ = nullptr;
};

}  // namespace

Report vote_among_ranks(const std::deque<Snapshot>& ranks, const VoteOptions& options) {
  for (const Snapshot& rank : ranks) {
    if (rank.fingerprint_batches() == 0 && rank.is_finished()) {
      throw InputError("{}: it has no fingerprints, and other snapshots in this vote do",
                       rank.name());
    }
  }
  return RankVote(ranks, options).run();
}

}  // namespace ptxstep::vote
