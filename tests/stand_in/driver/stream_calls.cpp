// Making streams, asking about them and waiting for them.

#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

CUstream create_stream(unsigned flags) {
  require(flags <= CU_STREAM_NON_BLOCKING);
  return the<Streams>().add(Stream::open(
      working_context(), flags == 0 ? Stream::Kind::Blocking : Stream::Kind::NonBlocking));
}

std::shared_ptr<Stream> stream_to_wait_for(CUstream handle) {
  auto stream = stream_named(handle);
  refuse_if_capturing(*stream);
  refuse_if_tied_to_capture(*stream);
  refuse_during_strict_capture(stream->context());
  return stream;
}

Milestones work_of(Stream& stream) {
  return stream.kind() == Stream::Kind::Legacy ? stream.earlier_work() : Milestones{stream.end()};
}

}  // namespace

DRIVER_FUNCTION(cuStreamCreate, 2) { *call.phStream = create_stream(call.Flags); }

DRIVER_FUNCTION(cuStreamCreateWithPriority, 3) { *call.phStream = create_stream(call.flags); }

DRIVER_FUNCTION(cuStreamDestroy, 1) {
  const auto stream = the<Streams>().at(call.hStream);
  stream->context().check();
  stream->close();
  the<Streams>().remove(call.hStream);
}

STREAM_FUNCTION(cuStreamGetFlags, 2) {
  const bool blocks = stream_named(call.hStream)->kind() != Stream::Kind::NonBlocking;
  *call.flags = blocks ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
}

STREAM_FUNCTION(cuStreamGetId, 2) { *call.streamId = stream_named(call.hStream)->id(); }

STREAM_FUNCTION(cuStreamGetCtx, 2) {
  stream_named(call.hStream);
  *call.pctx = primary_context_handle();
}

DRIVER_FUNCTION(cuStreamGetGreenCtx, 2) {
  stream_named(call.hStream);
  *call.phCtx = nullptr;
}

STREAM_FUNCTION(cuStreamQuery, 1) {
  require(are_reached(work_of(*stream_to_wait_for(call.hStream))), CUDA_ERROR_NOT_READY);
}

STREAM_FUNCTION(cuStreamSynchronize, 1) {
  const auto stream = stream_to_wait_for(call.hStream);
  wait_for(stream->context(), work_of(*stream));
}

}  // namespace ptxstep::stand_in
