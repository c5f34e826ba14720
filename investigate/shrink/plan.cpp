#include "investigate/shrink/plan.hpp"

#include <deque>

#include "base/text.hpp"
#include "harness/launch/nan_detector.hpp"
#include "investigate/shrink/producers.hpp"
#include "investigate/shrink/redact_operator.hpp"
#include "replay/cut/data.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::shrink {
namespace {

/// Outputs larger than this are dropped, unless the failure is a wrong output value.
constexpr std::uint64_t max_output_pages = 4;
constexpr std::size_t max_producers_named = 3;

Launch comparing_only(const Launch& launch, const RangeSet& addresses) {
  return with_cut(launch, [&](Cut& cut) { cut.ignored = addresses_of(launch) - addresses; });
}

class Planner {
 public:
  Planner(const Snapshot& snapshot, const Failure& failure, TrialRunner& runner,
          const ShrinkOptions& options)
      : snapshot_(snapshot), failure_(failure), runner_(runner), options_(options) {}

  Plan run() {
    plan_.device = runner_.device(device()).info();
    Goal goal{.device = device()};
    Launch launch = first_cut_of(failure_.launch);
    if (failure_.finding.kind == FindingKind::Difference || !failure_.element.is_empty()) {
      keep_wrong_value(launch, goal);
    } else {
      keep_finding(launch, goal);
    }
    if (plan_.launches.at(failure_.launch).launch.cut) {
      follow_producers(goal);
    }
    return std::move(plan_);
  }

 private:
  const DeviceOptions& device() const { return failure_.attempt.device; }

  /// Earlier launches will be removed, so this launch must record which memory they left unwritten.
  RangeSet unwritten_in(const Launch& launch, std::size_t number) const {
    const auto& checked = failure_.outcome.unwritten_before;
    const bool was_checked =
        number == failure_.launch && !checked.empty() && failure_.attempt.blocks.is_empty();
    std::vector<ByteRange> ranges;
    for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
      const std::uint64_t start = launch.buffers[i].address.value;
      if (was_checked) {
        for (const ByteRange& range : checked[i]) {
          ranges.push_back({start + range.begin, start + range.end});
        }
      } else if (launch.buffers[i].poisoned && number == 0) {
        ranges.push_back({start, start + launch.buffers[i].size()});
      }
    }
    return RangeSet(std::move(ranges));
  }

  Launch first_cut_of(std::size_t number) const {
    Launch launch = snapshot_.at(number).launch;
    // This comes before any trial, so that no finding that is kept speaks of the user's names.
    if (options_.reduce.redact) {
      launch = with_operator_redacted(std::move(launch));
    }
    return with_cut(launch, [&](Cut& cut) {
      if (!launch.cut) {
        cut.unwritten = unwritten_in(launch, number);
      }
      cut.may_run_all_blocks = false;
      cut.needs_checkers = device().check;
      cut.seed = device().seed;
      if (failure_.finding.kind == FindingKind::Hang) {
        cut.timeout_seconds = device().timeout_seconds;
      }
    });
  }

  RecordedLaunch& add(std::size_t number, Reduced reduced) {
    if (reduced.ran_out_of_time) {
      plan_.notes.push_back(fmt::format(
          "time ran out on launch {}, so data remains that the failure may not need; --budget "
          "allows more",
          number));
    }
    const Provenance was = snapshot_.at(number).provenance;
    Provenance provenance{.sequence = was.sequence, .graph_node = was.graph_node};
    if (!options_.reduce.redact) {
      provenance.call_site = was.call_site;
    }
    return plan_.launches[number] = {std::move(reduced.launch), std::move(reduced.outcome),
                                     std::move(provenance)};
  }

  /// Keeps the launch as recorded, when trials cannot tell whether the failure still occurs.
  void keep_whole(std::size_t number, std::string_view reason) {
    if (options_.reduce.redact) {
      throw InputError("{}: launch {} cannot be redacted, because {}; nothing was written",
                       snapshot_.name(), number, reason);
    }
    RecordedLaunch recorded = snapshot_.at(number);
    Outcome outcome = recorded.outcome.value_or(failure_.outcome);
    outcome.trace.reset();
    add(number, {std::move(recorded.launch), std::move(outcome)});
    plan_.device = snapshot_.origin().device;
    plan_.notes.push_back(fmt::format("launch {} is kept whole, because {}", number, reason));
  }

  void add_without_large_outputs(std::size_t number, Reduced reduced) {
    std::uint64_t pages = 0;
    for (const auto& [place, after] : reduced.outcome.changed) {
      pages += differing_pages(reduced.launch.buffers[place].contents, after).size();
    }
    // A replay learns that outputs are unreliable only from the outcome's findings, and a suspicion
    // is not among those.
    if (pages > max_output_pages || failure_.finding.is_suspicion) {
      reduced.launch = comparing_only(reduced.launch, {});
      reduced.outcome.changed.clear();
    }
    add(number, std::move(reduced));
  }

  void keep_finding(const Launch& launch, Goal& goal) {
    goal.finding = failure_.finding;
    if (device().check && !failure_.finding.is_suspicion) {
      goal.sites = sites_of(failures_of(failure_.outcome));
    }
    if (failure_.victim) {
      goal.after = first_cut_of(*failure_.victim);
    }
    std::optional<Reduced> guilty = reduce(launch, goal, runner_, options_.reduce);
    std::optional<Reduced> victim;
    if (guilty && failure_.victim) {
      const Goal as_victim{.device = device(), .finding = goal.finding, .before = guilty->launch};
      victim = reduce(*goal.after, as_victim, runner_, options_.reduce);
    }
    if (!guilty || (failure_.victim && !victim)) {
      constexpr std::string_view reason = "it does not fail on every run; --repeat N tries more";
      keep_whole(failure_.launch, reason);
      if (failure_.victim) {
        keep_whole(*failure_.victim, reason);
      }
      return;
    }
    add_without_large_outputs(failure_.launch, std::move(*guilty));
    if (victim) {
      goal.after = victim->launch;
      add_without_large_outputs(*failure_.victim, std::move(*victim));
    }
  }

  /// The recorded outputs are valid only for the original inputs, so only the one wrong element is
  /// kept.
  void keep_wrong_value(const Launch& whole, Goal& goal) {
    const RangeSet& element = failure_.element;
    const bool is_difference = failure_.finding.kind == FindingKind::Difference;
    const Outcome recorded = snapshot_.at(failure_.launch).outcome.value_or(Outcome{});
    if (element.is_empty()) {
      keep_whole(failure_.launch, "it differs in what it prints, and not in an element");
      return;
    }
    goal.addresses = element;
    goal.values = read_addresses(whole, failure_.outcome, element);
    const Bytes before = read_addresses(whole, {}, element);
    if (goal.values == before) {
      keep_whole(failure_.launch,
                 "only the recording wrote the element that differs, from inputs that are unknown");
      return;
    }
    if (is_difference && read_addresses(whole, recorded, element) == before) {
      goal.pinned = element;
    }
    auto reduced = reduce(comparing_only(whole, element), goal, runner_, options_.reduce);
    if (!reduced) {
      keep_whole(failure_.launch, "its results change from run to run");
      return;
    }
    if (is_difference) {
      reduced->outcome = recorded_part(whole, recorded, reduced->launch, element);
      plan_.device = snapshot_.origin().device;
    } else if (const auto nan = find_written_nan(reduced->launch, reduced->outcome,
                                                 value_found_by(failure_.finding))) {
      reduced->outcome.findings.push_back(nan->finding);
    }
    add(failure_.launch, std::move(*reduced));
  }

  static Outcome recorded_part(const Launch& whole, const Outcome& recorded, const Launch& cut,
                               const RangeSet& addresses) {
    Outcome part{.notes = recorded.notes};
    for (const auto& [place, after] : recorded.changed) {
      if (const Buffer* buffer = cut.find_buffer(whole.buffers[place].name)) {
        part.set_contents(cut, static_cast<std::size_t>(buffer - cut.buffers.data()),
                          overlay(buffer->contents, after, addresses, buffer->address.value));
      }
    }
    return part;
  }

  /// Returns the launches that wrote the values on which a kept launch's goal depends.
  std::vector<Producer> producers_for(std::size_t number, const Goal& goal) {
    const Launch& launch = plan_.launches.at(number).launch;
    RangeSet produced;
    for (const Producer& producer : find_producers(snapshot_, number, program_data(launch))) {
      produced = produced | producer.addresses;
    }
    if (!options_.reduce.redact && !produced.is_empty()) {
      produced = needed_among(produced, launch, goal, runner_, options_.reduce.budget_seconds / 4);
    }
    return find_producers(snapshot_, number, produced);
  }

  /// Adds a producer to the plan and returns its goal, or nothing if it cannot replay as recorded.
  std::optional<Goal> keep_producer(const Producer& producer) {
    const RecordedLaunch recorded = snapshot_.at(producer.launch);
    Goal goal{.device = device(), .addresses = producer.addresses};
    goal.device.check = false;
    goal.values =
        read_addresses(recorded.launch, recorded.outcome.value_or(Outcome{}), goal.addresses);
    try {
      const Launch launch = comparing_only(first_cut_of(producer.launch), goal.addresses);
      if (auto reduced = reduce(launch, goal, runner_, options_.reduce)) {
        add(producer.launch, std::move(*reduced));
        return goal;
      }
      plan_.notes.push_back(fmt::format(
          "launch {} is left out, because it does not replay as recorded", producer.launch));
    } catch (const UnsupportedError& error) {
      plan_.notes.push_back(
          fmt::format("launch {} is left out, because {}", producer.launch, error.what()));
    }
    return std::nullopt;
  }

  void follow_producers(const Goal& of_failure) {
    std::deque<std::pair<std::size_t, Goal>> waiting{{failure_.launch, of_failure}};
    std::uint64_t room = options_.history;
    std::size_t named = 0;
    for (; !waiting.empty(); waiting.pop_front()) {
      const auto& [consumer, goal] = waiting.front();
      for (const Producer& producer : producers_for(consumer, goal)) {
        if (plan_.launches.contains(producer.launch)) {
          continue;
        }
        if (const auto kept = room > 0 ? keep_producer(producer) : std::nullopt) {
          --room;
          waiting.emplace_back(producer.launch, *kept);
        } else if (++named <= max_producers_named) {
          const Launch writer = snapshot_.at(producer.launch).launch;
          plan_.remarks.push_back(fmt::format(
              "the failure depends on {}, which launch {} ({}) of the whole snapshot wrote; "
              "`shrink --history N` keeps such launches",
              describe_addresses(writer, producer.addresses, 3), producer.launch,
              display_name(writer.kernel)));
        }
      }
    }
  }

  const Snapshot& snapshot_;
  const Failure& failure_;
  TrialRunner& runner_;
  const ShrinkOptions& options_;
  Plan plan_;
};

}  // namespace

Plan plan_snapshot(const Snapshot& snapshot, const Failure& failure, TrialRunner& runner,
                   const ShrinkOptions& options) {
  return Planner(snapshot, failure, runner, options).run();
}

}  // namespace ptxstep::shrink
