#include "replay/run/repeat.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// Widens the range to hold every difference, in the units in which pools hand out arrays.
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

}  // namespace

void RepeatedOutcome::describe_in(LaunchReport& report, const RecordedLaunch* recorded) const {
  report.milliseconds = milliseconds;
  report.printed = outcome.printed;
  report.hashing_milliseconds = outcome.trace ? outcome.trace->hashing_milliseconds : std::nullopt;
  report.thread_instructions = outcome.thread_instructions;
  std::ranges::copy_if(
      outcome.caveats, std::back_inserter(report.notes),
      [&](const std::string& note) { return std::ranges::count(report.notes, note) == 0; });
  if (clean_runs_before_fault != 0) {
    report.notes.push_back(
        fmt::format("the fault is intermittent: it came after {} on the same inputs",
                    counted(clean_runs_before_fault, "clean run")));
  } else if (disagreeing_runs != 0) {
    report.notes.push_back(
        fmt::format("the kernel is nondeterministic: {} of {} runs on the same inputs gave other "
                    "outputs than the first",
                    disagreeing_runs, milliseconds.size()));
    const auto is_noise = [&](const Finding& finding) {
      const auto& buffers = recorded->launch.buffers;
      const auto place = static_cast<std::size_t>(
          std::ranges::find(buffers, finding.buffer, &Buffer::name) - buffers.begin());
      if (finding.kind != FindingKind::Difference || finding.cause != "launch" ||
          !unstable.contains(place) || place == buffers.size()) {
        return false;
      }
      ByteRange differing;
      cover_differences(differing, recorded->outcome->contents_after(recorded->launch, place),
                        outcome.contents_after(recorded->launch, place));
      return differing.begin >= unstable.at(place).begin && differing.end <= unstable.at(place).end;
    };
    // Memory that every run fills alike, and unlike the recording, is a real difference.
    if (report.verdict == Verdict::Same || (report.verdict == Verdict::Differs && recorded &&
                                            std::ranges::all_of(report.findings, is_noise))) {
      report.verdict = Verdict::Nondeterministic;
      for (Finding& finding : report.findings) {
        finding.cause = "nondeterministic";
        finding.message += ", and does so from run to run";
      }
    }
  }
}

RepeatedOutcome run_repeatedly(Device& device, const Launch& launch, std::uint64_t count) {
  RepeatedOutcome repeated;
  for (std::uint64_t run = 0; run < count && !repeated.outcome.fault; ++run) {
    Outcome outcome = device.run(launch);
    if (outcome.milliseconds) {
      repeated.milliseconds.push_back(*outcome.milliseconds);
    }
    if (run == 0 || outcome.fault) {
      repeated.outcome = std::move(outcome);
      repeated.clean_runs_before_fault = run;
    } else if (outcome.changed != repeated.outcome.changed) {
      ++repeated.disagreeing_runs;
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
