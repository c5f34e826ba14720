#include "replay/run/fix.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/nan_detector.hpp"
#include "replay/diff/compare_launches.hpp"

namespace ptxstep {
namespace {

bool has_nan(const Outcome& outcome) {
  return std::ranges::count(outcome.findings, FindingKind::Nan, &Finding::kind) != 0;
}

/// Empty if the recorded code goes wrong here as it did when it was recorded.
std::string why_no_proof(const RecordedLaunch& recorded, Device& device) {
  if (!recorded.launch.gaps.empty()) {
    return "the snapshot lacks " + join(recorded.launch.gaps, ", ");
  }
  try {
    Launch control = recorded.launch;
    std::vector<std::string> notes;
    control.code = device.adapt(control.code, notes);
    device.check(control);
    const Outcome outcome = device.run(control);
    const bool goes_wrong = outcome.fault || !outcome.findings.empty() ||
                            (!recorded.outcome->fault && has_nan(*recorded.outcome) &&
                             find_written_nan(control, outcome));
    return goes_wrong ? "" : "the recorded code does not go wrong here either";
  } catch (const UnsupportedError& error) {
    return fmt::format("the recorded code cannot run here, to show that it goes wrong: {}",
                       error.what());
  }
}

}  // namespace

std::optional<LaunchReport> judge_fix(std::size_t number, const RecordedLaunch& recorded,
                                      const Launch& launch, const Outcome& replayed,
                                      Device& device) {
  if (!recorded.outcome || replayed.fault || !replayed.findings.empty()) {
    return std::nullopt;
  }
  // Any other finding, such as a pointer that a graph kept, is the host's doing.
  const auto& findings = recorded.outcome->findings;
  const bool is_the_kernels_doing = std::ranges::all_of(findings, [](const Finding& finding) {
    return finding.kind == FindingKind::Nan || finding.ptx_line;
  });
  const std::optional<Finding>& fault = recorded.outcome->fault;
  const bool nan_remains =
      !fault && has_nan(*recorded.outcome) && find_written_nan(launch, replayed);
  if (!is_the_kernels_doing || (!fault && findings.empty()) || nan_remains) {
    return std::nullopt;
  }
  LaunchReport report = begin_launch_report(number, launch);
  const std::string gone = fmt::format("the recorded fault ({}) is gone",
                                       to_string(fault ? fault->kind : findings.front().kind));
  if (const std::string reason = why_no_proof(recorded, device); !reason.empty()) {
    report.verdict = Verdict::NotChecked;
    report.problem = fmt::format("{}, but that proves no fix: {}", gone, reason);
  } else {
    report.verdict = Verdict::Fixed;
    report.notes.push_back(gone +
                           (fault ? "; a fault leaves no outputs to compare with"
                                  : "; it spoilt the recorded outputs, so they were not compared"));
  }
  return report;
}

}  // namespace ptxstep
