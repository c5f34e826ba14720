#include "tests/stand_in/driver/context.hpp"

#include <algorithm>
#include <thread>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/events.hpp"
#include "tests/stand_in/driver/modules.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

constexpr std::chrono::milliseconds time_to_hear_of_a_fault{3};

struct PrimaryContext {
  std::shared_ptr<Context> life;
  std::uint64_t lives = 0;
  int retains = 0;
};

/// Each context on a thread's stack is the primary one, so counting them is enough.
thread_local int pushed_contexts = 0;

void synchronize_context() {
  const auto context = working_context();
  spoil_captures_in(*context);
  wait_for(*context, all_work_in(*context));
}

void end_primary_context() {
  const std::shared_ptr<Context> context = the<PrimaryContext>().life;
  if (!context) {
    return;
  }
  {
    const Unlocked unlocked;
    announce_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, primary_context_handle());
  }
  const Milestones work = all_work_in(*context);
  wait_until([&] { return context->has_failed() || are_reached(work); });
  context->fail(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  the<PrimaryContext>().life.reset();
  the<Streams>().clear();
  the<Events>().clear();
  the<Functions>().clear();
  the<Modules>().clear();
  the<AddressMap>().remove_those_of_context();
  context->streams.clear();
  context->legacy_stream.reset();
}

}  // namespace

void Context::fail(CUresult fault) {
  if (!has_failed()) {
    heard_of_at_ = Clock::now() + time_to_hear_of_a_fault;
    fault_ = fault;
    announce_change();
  }
}

void Context::check() const { require(!has_failed() || Clock::now() < heard_of_at_, fault_); }

void Context::wait_for(const std::function<bool()>& is_done) const {
  wait_until([&] { return has_failed() || is_done(); });
  if (!is_done()) {
    const Unlocked unlocked;
    std::this_thread::sleep_until(heard_of_at_);
  }
  check();
}

CUcontext primary_context_handle() { return reinterpret_cast<CUcontext>(&the<PrimaryContext>()); }

CUcontext current_context_handle() {
  return pushed_contexts != 0 ? primary_context_handle() : nullptr;
}

std::shared_ptr<Context> any_current_context() {
  require(pushed_contexts != 0, CUDA_ERROR_INVALID_CONTEXT);
  require(the<PrimaryContext>().life != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return the<PrimaryContext>().life;
}

std::shared_ptr<Context> working_context(CUcontext handle) {
  require(handle == primary_context_handle(), CUDA_ERROR_INVALID_CONTEXT);
  std::shared_ptr<Context> context = the<PrimaryContext>().life;
  require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  context->check();
  return context;
}

DRIVER_FUNCTION(cuDevicePrimaryCtxRetain, 2) {
  check_device(call.dev);
  auto& primary = the<PrimaryContext>();
  ++primary.retains;
  *call.pctx = primary_context_handle();
  if (!primary.life) {
    primary.life = std::make_shared<Context>();
    primary.life->id = ++primary.lives;
    primary.life->legacy_stream = Stream::open(primary.life, Stream::Kind::Legacy);
    const Unlocked unlocked;
    announce_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, primary_context_handle());
  }
}

DRIVER_FUNCTION(cuDevicePrimaryCtxRelease, 1) {
  check_device(call.dev);
  require(the<PrimaryContext>().retains != 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--the<PrimaryContext>().retains == 0) {
    end_primary_context();
  }
}

DRIVER_FUNCTION(cuDevicePrimaryCtxReset, 1) {
  check_device(call.dev);
  end_primary_context();
}

DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, 3) {
  check_device(call.dev);
  *call.flags = 0;
  *call.active = the<PrimaryContext>().life ? 1 : 0;
}

DRIVER_FUNCTION(cuCtxGetCurrent, 1) { *call.pctx = current_context_handle(); }

DRIVER_FUNCTION(cuCtxSetCurrent, 1) {
  require(call.ctx == nullptr || call.ctx == primary_context_handle(), CUDA_ERROR_INVALID_CONTEXT);
  pushed_contexts = std::max(pushed_contexts - 1, 0) + (call.ctx != nullptr ? 1 : 0);
}

DRIVER_FUNCTION(cuCtxPushCurrent, 1) {
  require(call.ctx == primary_context_handle(), CUDA_ERROR_INVALID_CONTEXT);
  ++pushed_contexts;
}

DRIVER_FUNCTION(cuCtxPopCurrent, 1) {
  require(pushed_contexts != 0, CUDA_ERROR_INVALID_CONTEXT);
  --pushed_contexts;
  set_if_asked(call.pctx, primary_context_handle());
}

DRIVER_FUNCTION(cuCtxGetDevice, 1) {
  any_current_context();
  *call.device = 0;
}

DRIVER_FUNCTION(cuCtxGetId, 2) {
  *call.ctxId = (call.ctx != nullptr ? working_context(call.ctx) : working_context())->id;
}

DRIVER_FUNCTION(cuCtxGetLimit, 2) {
  const auto context = working_context();
  require(context->limits.contains(call.limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  *call.pvalue = context->limits[call.limit];
}

DRIVER_FUNCTION(cuCtxSetLimit, 2) {
  const auto context = working_context();
  require(context->limits.contains(call.limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  context->limits[call.limit] = call.value;
}

// With no arguments, it has no struct of them.
STAND_IN_ENTRY(cuCtxSynchronize, cuCtxSynchronize, ()) {
  return enter_driver(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, nullptr, synchronize_context);
}

}  // namespace ptxstep::stand_in
