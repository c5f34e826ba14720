#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace ptxstep::debug {

/// A function that can pause deep in its calls. It has a thread for the sake of its stack, and
/// never runs at the same time as its owner.
class Coroutine {
 public:
  /// It starts at the first `resume`.
  explicit Coroutine(std::function<void()> body);
  Coroutine(const Coroutine&) = delete;
  Coroutine& operator=(const Coroutine&) = delete;
  /// Unwinds the body, by an exception from `pause`.
  ~Coroutine();

  /// Runs the body until it pauses or ends, and throws what it threw.
  void resume();
  bool has_ended() const { return has_ended_; }

  /// For the body to call.
  void pause();

 private:
  struct Cancelled : std::exception {};

  void give_turn(bool to_body);
  void await_turn(bool of_body);

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  bool is_bodys_turn_ = false;
  bool is_cancelled_ = false;
  bool has_ended_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace ptxstep::debug
