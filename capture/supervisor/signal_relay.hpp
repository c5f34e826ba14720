#pragma once

#include <csignal>
#include <utility>
#include <vector>

#include <sys/types.h>

namespace ptxstep {

/// While this exists, signals that would end this process go to the captured program instead.
/// Ignored signals stay ignored, for the program to inherit. Only one relay may exist at a time.
class SignalRelay {
 public:
  SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// Starts relaying, and passes on any signal that came while the program was starting.
  static void relay_to(pid_t program);
  /// Called when the program has ended. From then on only SIGINT and SIGQUIT end this process, so
  /// that a launcher's signals cannot interrupt the writing of snapshots.
  void stop_relaying() const;

 private:
  std::vector<std::pair<int, struct sigaction>> previous_;
};

}  // namespace ptxstep
