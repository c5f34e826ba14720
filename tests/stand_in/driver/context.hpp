#pragma once

#include <atomic>
#include <vector>

#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

class Stream;

/// One life of the primary context, from its first retain to its last release or a reset.
class Context {
 public:
  std::uint64_t id = 0;
  std::vector<std::shared_ptr<Stream>> streams;  ///< Destroyed ones too, while they have work.
  std::shared_ptr<Stream> legacy_stream;
  std::map<CUlimit, std::size_t> limits{{CU_LIMIT_STACK_SIZE, 1024},
                                        {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                                        {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20}};

  /// Stops all streams at once. The host hears of it a little later.
  void fail(CUresult fault);
  /// Needs no lock.
  bool has_failed() const { return fault_ != CUDA_SUCCESS; }
  /// Refuses the call, if the host has heard of a fault.
  void check() const;
  /// Waits until the work is done, or refuses the call because it never will be.
  void wait_for(const std::function<bool()>& is_done) const;

 private:
  std::atomic<CUresult> fault_ = CUDA_SUCCESS;
  Clock::time_point heard_of_at_;
};

/// Null if this thread has none. Needs no lock.
CUcontext current_context_handle();
CUcontext primary_context_handle();

/// The current context, even after a fault.
std::shared_ptr<Context> any_current_context();
/// The context, for a call that a fault makes fail.
std::shared_ptr<Context> working_context(CUcontext handle = current_context_handle());

}  // namespace ptxstep::stand_in
