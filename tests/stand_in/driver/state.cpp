#include "tests/stand_in/driver/state.hpp"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace ptxstep::stand_in {

void give_up(std::string_view why) {
  std::fprintf(stderr, "the stand-in driver gives up: %.*s\n", static_cast<int>(why.size()),
               why.data());
  std::abort();
}

Locked::Locked() { the<std::mutex>().lock(); }
Locked::~Locked() { the<std::mutex>().unlock(); }
Unlocked::Unlocked() { the<std::mutex>().unlock(); }
Unlocked::~Unlocked() { the<std::mutex>().lock(); }

void wait_until(const std::function<bool()>& condition) {
  std::unique_lock lock(the<std::mutex>(), std::adopt_lock);
  the<std::condition_variable>().wait(lock, condition);
  lock.release();
}

void announce_change() { the<std::condition_variable>().notify_all(); }

}  // namespace ptxstep::stand_in
