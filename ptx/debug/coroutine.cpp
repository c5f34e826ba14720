#include "ptx/debug/coroutine.hpp"

#include <utility>

namespace ptxstep::debug {

Coroutine::Coroutine(std::function<void()> body)
    : thread_([this, body = std::move(body)] {
        await_turn(true);
        try {
          if (!is_cancelled_) {
            body();
          }
        } catch (...) {
          error_ = std::current_exception();
        }
        has_ended_ = true;
        give_turn(false);
      }) {}

Coroutine::~Coroutine() {
  is_cancelled_ = true;
  give_turn(true);
  thread_.join();
}

void Coroutine::resume() {
  give_turn(true);
  await_turn(false);
  if (error_) {
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

void Coroutine::pause() {
  give_turn(false);
  await_turn(true);
  if (is_cancelled_) {
    throw Cancelled();
  }
}

void Coroutine::give_turn(bool to_body) {
  const std::scoped_lock lock(mutex_);
  is_bodys_turn_ = to_body;
  turn_changed_.notify_all();
}

void Coroutine::await_turn(bool of_body) {
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [&] { return is_bodys_turn_ == of_body; });
}

}  // namespace ptxstep::debug
