#include "tests/stand_in/driver/events.hpp"

#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

/// An event knows its context, so the thread needs none.
std::shared_ptr<Context> context_of_events() { return working_context(primary_context_handle()); }

Event event_to_wait_for(CUevent handle) {
  refuse_during_strict_capture(*context_of_events());
  Event event = *the<Events>().at(handle);
  if (event.capture) {
    event.capture->spoil(CUDA_ERROR_CAPTURED_EVENT);
  }
  return event;
}

}  // namespace

DRIVER_FUNCTION(cuEventCreate, 2) {
  working_context();
  *call.phEvent = the<Events>().add(std::make_shared<Event>(Event{.flags = call.Flags}));
}

DRIVER_FUNCTION(cuEventDestroy, 1) {
  context_of_events();
  the<Events>().remove(call.hEvent);
}

STREAM_FUNCTION(cuEventRecord, 2) {
  const auto stream = stream_named(call.hStream);
  const auto event = the<Events>().at(call.hEvent);
  if (stream->capture) {
    *event = {
        .capture = stream->capture, .captured_ends = stream->captured_ends, .flags = event->flags};
    return;
  }
  refuse_if_tied_to_capture(*stream);
  stream->wait_for_room();
  const auto time = std::make_shared<Clock::time_point>();
  *event = {.work = {stream->enqueue(Bookkeeping{[time] { *time = Clock::now(); }})},
            .time = (event->flags & CU_EVENT_DISABLE_TIMING) == 0 ? time : nullptr,
            .flags = event->flags};
}

#if CUDA_VERSION >= 12050
DRIVER_FUNCTION(cuCtxRecordEvent, 2) {
  const auto context = working_context(call.hCtx);
  spoil_captures_in(*context);
  const auto event = the<Events>().at(call.hEvent);
  *event = {.work = all_work_in(*context), .flags = event->flags};
}
#endif

STREAM_FUNCTION(cuStreamWaitEvent, 3) {
  const auto stream = stream_named(call.hStream);
  const Event event = *the<Events>().at(call.hEvent);
  if (event.capture) {
    join_capture(*stream, event.capture, event.captured_ends);
  } else if (stream->capture) {
    stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else {
    refuse_if_tied_to_capture(*stream);
    stream->wait_for_room();
    stream->enqueue({}, event.work);
  }
}

DRIVER_FUNCTION(cuEventQuery, 1) {
  require(are_reached(event_to_wait_for(call.hEvent).work), CUDA_ERROR_NOT_READY);
}

DRIVER_FUNCTION(cuEventSynchronize, 1) {
  wait_for(*context_of_events(), event_to_wait_for(call.hEvent).work);
}

DRIVER_FUNCTION(cuEventElapsedTime, 3) {
  const Event start = event_to_wait_for(call.hStart);
  const Event end = event_to_wait_for(call.hEnd);
  require(start.time && end.time, CUDA_ERROR_INVALID_HANDLE);
  require(are_reached(start.work) && are_reached(end.work), CUDA_ERROR_NOT_READY);
  *call.pMilliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
}

}  // namespace ptxstep::stand_in
