#include "capture/guest/order_tracker.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

StreamOrder::Stream ordered_stream(const GpuStream& stream) {
  using enum StreamOrder::Stream::Kind;
  if (stream.is_legacy()) {
    return {stream.number, Legacy};
  }
  return {stream.number, stream.is_blocking ? Blocking : NonBlocking};
}

/// Null while the stream is being captured, when calls only build a graph.
template <typename Arguments>
std::shared_ptr<GpuStream> running_stream_of(const DriverCall& call) {
  CUstream handle = call.stream(call.arguments<Arguments>().hStream);
  if (call.session.may_be_capturing() && is_being_captured(handle)) {
    return nullptr;
  }
  return call.session.streams().find(handle, call.data.context);
}

template <typename Arguments>
void on_event_recorded(const DriverCall& call) {
  if (const auto stream = running_stream_of<Arguments>(call)) {
    call.session.order().record(call.arguments<Arguments>().hEvent, *stream);
  }
}

template <typename Arguments>
void on_event_awaited(const DriverCall& call) {
  if (const auto stream = running_stream_of<Arguments>(call)) {
    call.session.order().wait(*stream, call.arguments<Arguments>().hEvent);
  }
}

template <typename Arguments>
void on_stream_seen_idle(const DriverCall& call) {
  if (const auto stream = running_stream_of<Arguments>(call)) {
    call.session.order().add_transfer(*stream, true);
  }
}

template <typename Arguments>
void on_event_seen_done(const DriverCall& call) {
  call.session.order().wait_on_host(call.arguments<Arguments>().hEvent);
}

void on_unfollowed_order(const DriverCall& call) { call.session.order().wait_on_host_for_all(); }

}  // namespace

LaunchOrder OrderTracker::add_launch(const GpuStream& stream, std::uint64_t sequence,
                                     bool is_programmatic) {
  const std::lock_guard lock(mutex_);
  return order_.add_launch(ordered_stream(stream), sequence, is_programmatic);
}

void OrderTracker::add_transfer(const GpuStream& stream, bool tells_host) {
  const std::lock_guard lock(mutex_);
  const StreamOrder::Clock reached = order_.record(ordered_stream(stream));
  if (tells_host) {
    order_.wait_on_host(reached);
  }
}

void OrderTracker::record(CUevent event, const GpuStream& stream) {
  const std::lock_guard lock(mutex_);
  events_[event] = order_.record(ordered_stream(stream));
}

void OrderTracker::wait(const GpuStream& stream, CUevent event) {
  const std::lock_guard lock(mutex_);
  if (const auto found = events_.find(event); found != events_.end()) {
    order_.wait(ordered_stream(stream), found->second);
  } else {
    order_.wait_on_host_for_all();
  }
}

void OrderTracker::wait_on_host(CUevent event) {
  const std::lock_guard lock(mutex_);
  if (const auto found = events_.find(event); found != events_.end()) {
    order_.wait_on_host(found->second);
  } else {
    order_.wait_on_host_for_all();
  }
}

void OrderTracker::wait_on_host_for_all() {
  const std::lock_guard lock(mutex_);
  order_.wait_on_host_for_all();
}

Hook order_hook_for(std::string_view name) {
  static constexpr auto rows = std::to_array<HookRow>({
      PTXSTEP_HOOK(cuEventRecord, on_event_recorded),
      PTXSTEP_HOOK(cuEventRecordWithFlags, on_event_recorded),
      PTXSTEP_HOOK(cuStreamWaitEvent, on_event_awaited),
      PTXSTEP_HOOK(cuStreamSynchronize, on_stream_seen_idle),
      PTXSTEP_HOOK(cuStreamQuery, on_stream_seen_idle),
      PTXSTEP_HOOK(cuEventSynchronize, on_event_seen_done),
      PTXSTEP_HOOK(cuEventQuery, on_event_seen_done),
  });
  if (const auto* row = std::ranges::find(rows, name, &HookRow::name); row != rows.end()) {
    return row->hook;
  }
  // These wait by themselves, tell the host how far a stream has come, or order streams.
  static constexpr auto parts = std::to_array<std::string_view>(
      {"Synchronize",     "RecordEvent",       "WaitEvent",  "Semaphore",    "HostFunc",
       "AddCallback",     "WaitValue",         "WriteValue", "BatchMemOp",   "cuGraphLaunch",
       "cuMemFree",       "cuMemUnmap",        "Unregister", "cuMemcpyHtoA", "cuMemcpyDtoA",
       "cuMemcpyAtoA",    "ArrayDestroy",      "Unload",     "cuCtxDestroy", "cuCtxSetLimit",
       "PrimaryCtxReset", "PrimaryCtxRelease", "cuGraphics"});
  const auto is_in_name = [&](std::string_view part) { return contains(name, part); };
  const bool only_builds_graph = name.starts_with("cuGraph") && contains(name, "Node");
  return std::ranges::any_of(parts, is_in_name) && !only_builds_graph ? on_unfollowed_order
                                                                      : nullptr;
}

}  // namespace ptxstep
