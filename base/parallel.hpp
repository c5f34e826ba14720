#pragma once

#include <cstddef>
#include <functional>

namespace ptxstep {

/// Calls `work(i)` for each i below `count`, on up to `most_threads` threads including this one,
/// and rethrows the first error. The other threads take no signals, which may be a host program's.
void parallel_for(std::size_t count, std::size_t most_threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace ptxstep
