#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

/// A fault that the program has not waited for would be lost with the context.
void on_context_ending(const DriverCall& call) {
  Session& session = call.session;
  if (call.is_entering()) {
    session.wait_for_launches(longest_wait_before_a_free);
    // Another thread's incident must be over first.
    const auto held = session.hold_off_reading();
  } else {
    session.marks().free_forgotten();
  }
}

void on_green_context_ending(const DriverCall& call) {
  CUcontext context = nullptr;
  if (call.is_entering() &&
      driver().cuCtxFromGreenCtx.attempt(
          &context, call.arguments<cuGreenCtxDestroy_params>().hCtx) == CUDA_SUCCESS) {
    call.session.streams().remove_context(context);
  }
}

void on_stream_destroyed(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.streams().remove_stream(call.arguments<cuStreamDestroy_v2_params>().hStream);
  }
}

void on_set_limit(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.streams().refresh_stack_limit(call.data.context);
  }
}

}  // namespace

void on_context_destroyed(Session& session, CUcontext context) {
  if (const GpuContext* gone = session.streams().remove_context(context)) {
    session.marks().forget_context(*gone);
    session.memory().remove_if(
        [&](const MemoryMap::Entry& entry) { return entry.context == gone; });
    session.code().forget_functions();
  }
}

std::vector<HookRow> context_hooks() {
  return {
      {"cuCtxDestroy", on_context_ending},
      {"cuCtxDestroy_v2", on_context_ending},
      {"cuDevicePrimaryCtxReset", on_context_ending},
      {"cuDevicePrimaryCtxReset_v2", on_context_ending},
      {"cuDevicePrimaryCtxRelease", on_context_ending},
      {"cuDevicePrimaryCtxRelease_v2", on_context_ending},
      {"cuGreenCtxDestroy", on_green_context_ending},
      {"cuStreamDestroy", on_stream_destroyed},
      {"cuStreamDestroy_v2", on_stream_destroyed},
      {"cuCtxSetLimit", on_set_limit},
  };
}

}  // namespace ptxstep
