#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

/// A fault or a hang that the program has not waited for would be lost with the context.
void wait_for_context(Session& session, const GpuContext* context) {
  // The program may be destroying the context to end a hung kernel, so the wait has a limit.
  const Watch& watch = session.watch();
  if (context != nullptr) {
    session.wait_for_launches(
        longest_wait_before_a_free + (watch.triggers.hang ? watch.timeout_seconds : 0), context);
  }
  // Wait until any other thread has finished reporting an incident.
  const auto held = session.hold_off_reading();
}

void on_destroy_context(const DriverCall& call) {
  if (call.is_entering()) {
    wait_for_context(call.session,
                     call.session.streams().known(call.arguments<cuCtxDestroy_v2_params>().ctx));
  } else {
    call.session.marks().free_forgotten();
  }
}

void on_retain_context(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuDevicePrimaryCtxRetain_params>();
    call.session.streams().retain_primary(arguments.dev, *arguments.pctx);
    // JAX loads XLA after it starts CUDA, and allocates next.
    call.session.frameworks().look_for_new_ones();
  }
}

template <bool is_reset>
void on_release_context(const DriverCall& call) {
  Session& session = call.session;
  if (!call.is_entering()) {
    session.marks().free_forgotten();
    return;
  }
  const CUdevice device = call.arguments<cuDevicePrimaryCtxRelease_v2_params>().dev;
  if (CUcontext ending = session.streams().release_primary(device, is_reset)) {
    wait_for_context(session, session.streams().known(ending));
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
    call.session.streams().refresh_limits(call.data.context);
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
      {"cuCtxDestroy", on_destroy_context},
      {"cuCtxDestroy_v2", on_destroy_context},
      {"cuDevicePrimaryCtxRetain", on_retain_context},
      {"cuDevicePrimaryCtxReset", on_release_context<true>},
      {"cuDevicePrimaryCtxReset_v2", on_release_context<true>},
      {"cuDevicePrimaryCtxRelease", on_release_context<false>},
      {"cuDevicePrimaryCtxRelease_v2", on_release_context<false>},
      {"cuGreenCtxDestroy", on_green_context_ending},
      {"cuStreamDestroy", on_stream_destroyed},
      {"cuStreamDestroy_v2", on_stream_destroyed},
      {"cuCtxSetLimit", on_set_limit},
  };
}

}  // namespace ptxstep
