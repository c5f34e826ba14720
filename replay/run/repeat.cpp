#include "replay/run/repeat.hpp"

namespace ptxstep {

void RepeatedOutcome::describe_in(LaunchReport& report) const {
  report.milliseconds = milliseconds;
  report.printed = outcome.printed;
  if (disagreeing_runs != 0) {
    report.notes.push_back(
        fmt::format("the kernel is nondeterministic: {} of {} runs on the same inputs gave other "
                    "outputs than the first",
                    disagreeing_runs, milliseconds.size()));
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
    }
  }
  return repeated;
}

}  // namespace ptxstep
