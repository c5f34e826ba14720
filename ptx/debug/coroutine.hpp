#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace ptxstep::debug {

/// A function that can pause deep in its calls. It uses a thread only to have its own stack, and
/// never runs at the same time as its owner.
class Coroutine {
 public:
  /// The body starts at the first `resume`.
  explicit Coroutine(std::function<void()> body);
  Coroutine(const Coroutine&) = delete;
  Coroutine& operator=(const Coroutine&) = delete;
  /// Unwinds the body by making `pause` throw.
  ~Coroutine();

  /// Runs the body until it pauses or ends, and rethrows any exception from it.
  void resume();
  bool has_ended() const { return has_ended_; }

  /// Called by the body to return control to the caller of `resume`.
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
