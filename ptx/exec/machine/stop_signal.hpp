#pragma once

#include <atomic>
#include <chrono>
#include <optional>

namespace ptxstep::ptx {

/// Tells running blocks when to give up.
class alignas(64) StopSignal {
 public:
  explicit StopSignal(std::optional<double> timeout_seconds) : timeout_(timeout_seconds) {}

  void raise() { raised_ = true; }
  bool is_raised() const { return raised_; }
  /// Raises the signal if the timeout has passed. It reads the clock, so call it sparingly.
  void check_time() {
    if (timeout_ && std::chrono::duration<double>(Clock::now() - start_).count() > *timeout_) {
      raise();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  std::optional<double> timeout_;
  std::atomic<bool> raised_ = false;
};

}  // namespace ptxstep::ptx
