#pragma once

#include <mutex>

#include "capture/guest/hooks.hpp"
#include "capture/guest/streams.hpp"
#include "snapshot/model/stream_order.hpp"

namespace ptxstep {

/// Follows the program's streams, events and waits, so that `--check` can tell which recorded
/// launches might have overlapped. Order that it cannot follow counts as a wait for all, which may
/// hide a race but never makes one up. Safe from any thread.
class OrderTracker {
 public:
  LaunchOrder add_launch(const GpuStream& stream, std::uint64_t sequence, bool is_programmatic);
  /// For a copy or a memset. The host may learn from some that the stream has come so far.
  void add_transfer(const GpuStream& stream, bool tells_host);
  void record(CUevent event, const GpuStream& stream);
  void wait(const GpuStream& stream, CUevent event);
  void wait_on_host(CUevent event);
  void wait_on_host_for_all();

 private:
  std::mutex mutex_;
  StreamOrder order_;
  std::map<CUevent, StreamOrder::Clock> events_;
};

/// What to do after the function has succeeded, or null. Launches and transfers have own hooks.
Hook order_hook_for(std::string_view name);

}  // namespace ptxstep
