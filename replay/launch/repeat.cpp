#include "replay/launch/repeat.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// Widens the range to cover every difference, in the units in which memory pools allocate.
void cover_differences(ByteRange& range, const Blob& a, const Blob& b) {
  constexpr std::uint64_t unit = 512;
  const std::vector<std::uint64_t> pages = differing_pages(a, b);
  for (const std::uint64_t index :
       pages.empty() ? pages : std::vector{pages.front(), pages.back()}) {
    const Bytes left = a.read_page(index);
    const Bytes right = b.read_page(index);
    for (std::uint64_t at = 0; at < left.size(); at += unit) {
      if (std::memcmp(&left[at], &right[at], std::min(unit, left.size() - at)) != 0) {
        range.cover(index * page_size + at, index * page_size + at + unit);
      }
    }
  }
}

std::optional<Finding> disagreement_between(const Launch& launch, const Outcome& first,
                                            const Outcome& later, std::uint64_t run,
                                            const CompareOptions& compare) {
  if (first.changed == later.changed && first.printed == later.printed) {
    return std::nullopt;
  }
  const std::optional<Outcome> of_first =
      Outcome{.changed = first.changed, .printed = first.printed};
  const std::optional<Outcome> of_later =
      Outcome{.changed = later.changed, .printed = later.printed};
  const Report labels{.side_a = "run 1", .side_b = fmt::format("run {}", run + 1)};
  const DeviceInfo device;
  const std::vector<Finding> findings =
      compare_launches(0, {launch, of_first, device, labels.side_a, true},
                       {launch, of_later, device, labels.side_b, true},
                       {compare.tolerance, compare.views})
          .findings;
  if (findings.empty()) {
    return std::nullopt;
  }
  Finding finding = findings.front();
  finding.message =
      without(finding.message, "; " + describe_causes(std::vector<PriorDifference>()));
  finding.cause = "nondeterministic";
  return finding;
}

}  // namespace

/// Whether a difference from the recording lies within the bytes that vary from run to run. Where
/// all runs agree with each other but not with the recording, the difference is real.
bool RepeatedOutcome::is_noise(const Finding& finding, const RecordedLaunch& recorded) const {
  const auto& buffers = recorded.launch.buffers;
  const auto place = static_cast<std::size_t>(
      std::ranges::find(buffers, finding.buffer, &Buffer::name) - buffers.begin());
  if (finding.kind != FindingKind::Difference || finding.cause != "launch" ||
      !unstable.contains(place) || !recorded.outcome) {
    return false;
  }
  ByteRange differing;
  cover_differences(differing, recorded.outcome->contents_after(recorded.launch, place),
                    outcome.contents_after(recorded.launch, place));
  return differing.begin >= unstable.at(place).begin && differing.end <= unstable.at(place).end;
}

void RepeatedOutcome::describe_in(LaunchReport& report, const RecordedLaunch* recorded) const {
  report.milliseconds = milliseconds;
  report.printed = outcome.printed;
  report.hashing_milliseconds = outcome.trace ? outcome.trace->hashing_milliseconds : std::nullopt;
  report.thread_instructions = outcome.thread_instructions;
  report.checks = outcome.checks;
  report.tolerated = outcome.tolerated;
  for (Finding& idiom : report.tolerated) {
    idiom.launch = report.launch;
    idiom.kernel = report.kernel;
  }
  if (outcome.checks && !outcome.checks->problem.empty()) {
    const std::string problem = "its checks did not all run: " + outcome.checks->problem;
    if (report.findings.empty()) {
      report.verdict = Verdict::NotChecked;
      report.problem = problem;
    } else {
      report.notes.push_back(problem);
    }
  }
  std::ranges::copy_if(
      outcome.caveats, std::back_inserter(report.notes),
      [&](const std::string& note) { return std::ranges::count(report.notes, note) == 0; });
  if (clean_runs_before_fault != 0) {
    report.notes.push_back(
        fmt::format("the fault is intermittent: it came after {} on the same inputs",
                    counted(clean_runs_before_fault, "clean run")));
  }
  if (!disagreement || clean_runs_before_fault != 0) {
    return;
  }
  Finding between_runs = *disagreement;
  between_runs.message = fmt::format(
      "the kernel is nondeterministic: {} of {} runs on the same inputs gave other outputs than "
      "the first; {}",
      disagreeing_runs, milliseconds.size(), between_runs.message);
  const bool is_all_noise =
      recorded != nullptr && std::ranges::all_of(report.findings, [&](const Finding& finding) {
        return is_noise(finding, *recorded);
      });
  if (report.verdict == Verdict::InputsDiffer) {
    report.findings.clear();
  }
  if (report.findings.empty() || is_all_noise) {
    report.verdict = Verdict::Nondeterministic;
    for (Finding& finding : report.findings) {
      finding.cause = "nondeterministic";
      finding.message += ", and does so from run to run";
    }
  }
  report.add(std::move(between_runs));
}

RepeatedOutcome run_repeatedly(Device& device, const Launch& launch, std::uint64_t count,
                               const CompareOptions& compare) {
  RepeatedOutcome repeated;
  for (std::uint64_t run = 0; run < count && !repeated.outcome.fault; ++run) {
    Outcome outcome = device.run(launch);
    if (outcome.milliseconds) {
      repeated.milliseconds.push_back(*outcome.milliseconds);
    }
    if (run == 0 || outcome.fault ||
        (!outcome.findings.empty() && repeated.outcome.findings.empty())) {
      repeated.outcome = std::move(outcome);
      repeated.clean_runs_before_fault = run;
    } else if (auto found = disagreement_between(launch, repeated.outcome, outcome, run, compare)) {
      if (repeated.disagreeing_runs++ == 0) {
        repeated.disagreement = std::move(found);
      }
      for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
        if (outcome.contents_after(launch, i) != repeated.outcome.contents_after(launch, i)) {
          cover_differences(repeated.unstable[i], outcome.contents_after(launch, i),
                            repeated.outcome.contents_after(launch, i));
        }
      }
    }
  }
  return repeated;
}

}  // namespace ptxstep
