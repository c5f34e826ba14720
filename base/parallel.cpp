#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/scratch_path.hpp"

namespace ptxstep {

void parallel_for(std::size_t count, std::size_t max_threads,
                  const std::function<void(std::size_t)>& work) {
  static const std::size_t cores = std::thread::hardware_concurrency();
  std::atomic<std::size_t> next = 0;
  std::once_flag first_failure;
  std::exception_ptr error;
  const auto take_work = [&] {
    try {
      for (std::size_t i = next++; i < count; i = next++) {
        work(i);
      }
    } catch (...) {
      next = count;
      std::call_once(first_failure, [&] { error = std::current_exception(); });
    }
  };

  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min({count, max_threads, cores})) {
    helpers.push_back(start_in_background(take_work));
  }
  take_work();
  helpers.clear();
  if (error) {
    std::rethrow_exception(error);
  }
}

std::future<void> start_in_background(std::function<void()> work) {
  const BlockedSignals for_the_new_thread;
  // If no thread can be started, the work runs when its result is asked for.
  return std::async(std::launch::async | std::launch::deferred, std::move(work));
}

}  // namespace ptxstep
