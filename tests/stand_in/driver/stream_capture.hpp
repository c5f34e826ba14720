#pragma once

// Streams that build a graph, and the calls that spoil it.

#include <thread>

#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {

struct Capture {
  CUgraph graph = nullptr;
  const Stream* origin = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread = std::this_thread::get_id();
  bool is_spoilt = false;
  bool has_ended = false;

  /// Refuses the call too.
  [[noreturn]] void spoil(CUresult result);
};

void add_captured_node(Stream& stream, Work work);
/// Makes the stream's next node depend on `ends` too.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& ends);

/// Each of these spoils the captures that forbid the call, and then refuses it.
void refuse_if_capturing(const Stream& stream);
void refuse_if_tied_to_capture(const Stream& stream);
void refuse_during_strict_capture(const Context& context);
void spoil_captures_in(const Context& context);

}  // namespace ptxstep::stand_in
