#include "replay/run/repeat.hpp"

#include <algorithm>

namespace ptxstep {

void RepeatedOutcome::describe_in(LaunchReport& report) const {
  report.milliseconds = milliseconds;
  report.printed = outcome.printed;
  if (disagreeing_runs != 0) {
    report.notes.push_back(
        fmt::format("the kernel is nondeterministic: {} of {} runs on the same inputs gave other "
                    "outputs than the first",
                    disagreeing_runs, milliseconds.size()));
    const auto is_noise = [&](const Finding& finding) {
      return finding.kind == FindingKind::Difference && finding.cause == "launch" &&
             unstable_buffers.contains(finding.buffer);
    };
    // A buffer that every run fills alike, and unlike the recording, is a real difference.
    if (report.verdict == Verdict::Same ||
        (report.verdict == Verdict::Differs && std::ranges::all_of(report.findings, is_noise))) {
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
    } else if (outcome.changed != repeated.outcome.changed) {
      ++repeated.disagreeing_runs;
      for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
        if (outcome.contents_after(launch, i) != repeated.outcome.contents_after(launch, i)) {
          repeated.unstable_buffers.insert(launch.buffers[i].name);
        }
      }
    }
  }
  return repeated;
}

}  // namespace ptxstep
