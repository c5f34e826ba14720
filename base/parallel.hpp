#pragma once

#include <cstddef>
#include <functional>
#include <future>

namespace ptxstep {

/// Calls `work(i)` for each i below `count`, on up to `max_threads` threads including this one, and
/// rethrows the first error. The other threads block signals, which may be a host program's.
void parallel_for(std::size_t count, std::size_t max_threads,
                  const std::function<void(std::size_t)>& work);

/// Runs `work` on a thread that blocks all signals.
std::future<void> start_in_background(std::function<void()> work);

}  // namespace ptxstep
