#pragma once

#include <csignal>
#include <utility>
#include <vector>

#include <sys/types.h>

namespace ptxstep {

/// While it exists, signals that would end this process go to the captured program instead. Those
/// that were ignored stay so, for the program to inherit. There can be only one at a time.
class SignalRelay {
 public:
  SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// It gets any signal that came while it was starting.
  static void relay_to(pid_t program);
  /// The program has ended. A launcher's signals must not cost the snapshots that are still being
  /// written, so from now on only those of the keyboard end this process.
  void stop_relaying() const;

 private:
  std::vector<std::pair<int, struct sigaction>> previous_;
};

}  // namespace ptxstep
