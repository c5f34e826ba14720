#include "capture/record/recorder.hpp"

namespace ptxstep {

void Recorder::before_launch(Guest& guest, Launch launch, const std::vector<Allocation>& variables,
                             std::uint64_t sequence) {
  memory_.add_reachable(guest, variables, launch);
  writer_.add_launch(launch, sequence);
  current_ = std::move(launch);
}

bool Recorder::after_launch(Guest& guest, bool started) {
  // A quick kernel can fault before its launch call returns, and the call then reports that fault.
  Outcome outcome{.fault = guest.synchronize()};
  if (!started && !outcome.fault) {
    writer_.withdraw_launch();
    return false;
  }
  for (std::size_t i = 0; i < current_.buffers.size() && !outcome.fault; ++i) {
    outcome.set_contents(current_, i, memory_.read_again(guest, current_.buffers[i]));
  }
  writer_.add_outcome(current_, outcome);
  return outcome.fault.has_value();
}

}  // namespace ptxstep
