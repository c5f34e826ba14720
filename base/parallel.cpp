#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace ptxstep {

void parallel_for(std::size_t count, std::size_t most_threads,
                  const std::function<void(std::size_t)>& work) {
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

  std::vector<std::jthread> helpers;
  if (most_threads > 1) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      while (helpers.size() + 1 <
             std::min<std::size_t>({count, most_threads, std::thread::hardware_concurrency()})) {
        helpers.emplace_back(take_work);
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  take_work();
  helpers.clear();
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace ptxstep
