#include "tests/stand_in/driver/stream_capture.hpp"

#include <algorithm>

#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/graphs.hpp"

namespace ptxstep::stand_in {
namespace {

thread_local CUstreamCaptureMode capture_mode_of_thread = CU_STREAM_CAPTURE_MODE_GLOBAL;

void spoil_captures_if(const Context& context, CUresult result,
                       const std::function<bool(const Stream&)>& forbids) {
  bool is_forbidden = false;
  for (const auto& stream : context.streams) {
    if (stream->capture && forbids(*stream)) {
      stream->capture->is_spoilt = is_forbidden = true;
    }
  }
  require(!is_forbidden, result);
}

bool is_tied_to_capture(const Stream& stream) {
  return stream.kind() == Stream::Kind::Legacy &&
         std::ranges::any_of(stream.context().streams, [](const auto& other) {
           return other->capture && other->kind() == Stream::Kind::Blocking;
         });
}

}  // namespace

void Capture::spoil(CUresult result) {
  is_spoilt = true;
  throw Refusal{result};
}

void add_captured_node(Stream& stream, Work work) {
  require(!stream.capture->is_spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  stream.captured_ends = {add_node(stream.capture->graph, stream.captured_ends, std::move(work))};
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& ends) {
  require(!capture->has_ended);
  if (stream.kind() == Stream::Kind::Legacy || (stream.capture && stream.capture != capture)) {
    capture->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
  stream.capture = capture;
  for (CUgraphNode node : ends) {
    if (std::ranges::count(stream.captured_ends, node) == 0) {
      stream.captured_ends.push_back(node);
    }
  }
}

void refuse_if_capturing(const Stream& stream) {
  if (stream.capture) {
    stream.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

void refuse_if_tied_to_capture(const Stream& stream) {
  if (is_tied_to_capture(stream)) {
    spoil_captures_if(stream.context(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                      [](const Stream& other) { return other.kind() == Stream::Kind::Blocking; });
  }
}

void refuse_during_strict_capture(const Context& context) {
  spoil_captures_if(context, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](const Stream& stream) {
    const Capture& capture = *stream.capture;
    const CUstreamCaptureMode laxer = std::max(capture.mode, capture_mode_of_thread);
    return laxer == CU_STREAM_CAPTURE_MODE_GLOBAL ||
           (laxer == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
            capture.thread == std::this_thread::get_id());
  });
}

void spoil_captures_in(const Context& context) {
  spoil_captures_if(context, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    [](const Stream& /*stream*/) { return true; });
}

DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode, 1) {
  std::swap(*call.mode, capture_mode_of_thread);
}

STREAM_FUNCTION(cuStreamBeginCapture, 2) {
  const auto stream = stream_named(call.hStream);
  require(stream->kind() != Stream::Kind::Legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  stream->capture = std::make_shared<Capture>(Capture{create_graph(), stream.get(), call.mode});
}

STREAM_FUNCTION(cuStreamEndCapture, 2) {
  const auto stream = stream_named(call.hStream);
  const std::shared_ptr<Capture> capture = stream->capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(capture->origin == stream.get(), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  capture->has_ended = true;
  for (const auto& member : stream->context().streams) {
    if (member->capture == capture) {
      member->capture.reset();
      member->captured_ends.clear();
    }
  }
  *call.phGraph = capture->is_spoilt ? nullptr : capture->graph;
  require(!capture->is_spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

STREAM_FUNCTION(cuStreamIsCapturing, 2) {
  const auto stream = stream_named(call.hStream);
  require(!is_tied_to_capture(*stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    *call.captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
  } else {
    *call.captureStatus = stream->capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  }
}

}  // namespace ptxstep::stand_in
