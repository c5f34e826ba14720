#include "replay/run/fix.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/nan_detector.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {
namespace {

/// Whether a run still writes the NaN or the infinity that was recorded.
bool writes_it_again(const Outcome& recorded, const Launch& launch, const Outcome& outcome) {
  const auto found = std::ranges::find(recorded.findings, FindingKind::Nan, &Finding::kind);
  return !recorded.fault && found != recorded.findings.end() &&
         find_written_nan(launch, outcome, value_found_by(*found));
}

/// Whether a checker made the finding. Only checkers give an instruction to a non-fatal finding.
bool is_the_checkers(const Finding& finding) { return finding.has_instruction(); }

/// Returns the kind of the first checker's finding that would not have stopped a plain run.
std::optional<FindingKind> fault_that_needs_checkers(const Outcome& outcome) {
  const auto found = std::ranges::find_if(outcome.findings, [&](const Finding& finding) {
    return is_the_checkers(finding) &&
           (!outcome.fault || outcome.fault->message != finding.message);
  });
  return found == outcome.findings.end() ? std::nullopt : std::optional(found->kind);
}

/// Says why a clean run proves no fix, or is empty if the recorded code still fails on this device.
std::string why_no_proof(const RecordedLaunch& recorded, Device& device) {
  if (!recorded.launch.gaps.empty()) {
    return "the snapshot lacks " + join(recorded.launch.gaps, ", ");
  }
  const std::optional<FindingKind> subtle = fault_that_needs_checkers(*recorded.outcome);
  if (subtle && !device.runs_checkers()) {
    return "the checkers found it, and they did not run; give --check";
  }
  try {
    Launch control = recorded.launch;
    std::vector<std::string> notes;
    control.code = device.adapt(control.code, notes);
    device.check(control);
    const Outcome outcome = device.run(control);
    if (subtle && std::ranges::count(outcome.findings, *subtle, &Finding::kind) == 0) {
      return "the recorded code does not show it here either; if it was found with --seed, give "
             "that again, and if it is unwritten memory, replay the earlier launches too";
    }
    const bool goes_wrong = outcome.fault || !outcome.findings.empty() ||
                            writes_it_again(*recorded.outcome, control, outcome);
    return goes_wrong ? "" : "the recorded code does not go wrong here either";
  } catch (const UnsupportedError& error) {
    return fmt::format("the recorded code cannot run here, so its failure cannot be confirmed: {}",
                       error.what());
  }
}

/// Whether the new machine code rules out the check that made one of the recorded findings.
bool hides_a_finding(const Outcome& recorded, const Outcome& replayed) {
  const auto rules_out = [&](Check check) {
    return replayed.checks && std::ranges::count(replayed.checks->not_possible, check) != 0;
  };
  return std::ranges::any_of(recorded.findings, [&](const Finding& finding) {
    return (finding.kind == FindingKind::Race && finding.address &&
            rules_out(Check::GlobalRaces)) ||
           (finding.kind == FindingKind::Uninitialized && rules_out(Check::UnwrittenShared));
  });
}

}  // namespace

DeviceOptions options_to_judge_fix(const Snapshot& snapshot, LaunchRange launches,
                                   DeviceOptions given) {
  const bool may_use_cpu = is_among(to_lower(given.name), {"auto", "cpu"});
  for (std::size_t number = launches.first;
       may_use_cpu && !given.check && number < launches.end_within(snapshot.size()); ++number) {
    const std::optional<Outcome> outcome = snapshot.at(number).outcome;
    given.check = outcome && std::ranges::any_of(outcome->findings, is_the_checkers);
  }
  return given;
}

std::optional<LaunchReport> judge_fix(std::size_t number, const RecordedLaunch& recorded,
                                      const Launch& launch, const Outcome& replayed, Device& device,
                                      const std::vector<std::string>& doubts) {
  if (!recorded.outcome || !failures_of(replayed).empty() || host_fault_in(*recorded.outcome)) {
    return std::nullopt;
  }
  const auto& findings = recorded.outcome->findings;
  const std::optional<Finding>& fault = recorded.outcome->fault;
  if ((!fault && findings.empty()) || writes_it_again(*recorded.outcome, launch, replayed)) {
    return std::nullopt;
  }
  LaunchReport report = begin_launch_report(number, launch);
  const std::string gone = fmt::format(
      "the recorded fault ({}) is gone{}", to_string(fault ? fault->kind : findings.front().kind),
      replayed.extent == Outcome::Extent::Whole ? "" : " from the chosen blocks");
  std::string reason = doubts.empty() ? why_no_proof(recorded, device) : doubts.front();
  if (reason.empty() && hides_a_finding(*recorded.outcome, replayed)) {
    reason = "the new machine code does not allow the check that found it";
  }
  if (!reason.empty()) {
    report.verdict = Verdict::NotChecked;
    report.problem = fmt::format("{}, but that proves no fix: {}", gone, reason);
  } else {
    report.verdict = Verdict::Fixed;
    report.notes.push_back(
        gone + (fault ? "; a fault leaves no outputs to compare with"
                      : "; it corrupted the recorded outputs, so they were not compared"));
  }
  return report;
}

}  // namespace ptxstep
