// The entry points from the driver. Nothing here may throw into the program, end the program, or
// run in a forked child.

#include <pthread.h>

#include "capture/guest/session.hpp"
#include "capture/protocol/compilation_fields.hpp"

namespace ptxstep {
namespace {

std::atomic<Session*> guest_session = nullptr;
const Subscription* guest_subscription = nullptr;

/// Actions that a hook has deferred until this thread's driver call returns. They always run.
struct PendingCall {
  std::function<void(CUresult)> on_return;
  StreamMarks* marked = nullptr;
};

PendingCall& pending_call() {
  // Never destroyed: a thread's destructors may still call the driver.
  alignas(PendingCall) thread_local std::array<std::byte, sizeof(PendingCall)> room;
  thread_local auto* const pending = new (room.data()) PendingCall;
  return *pending;
}

void run_hook(const DriverCall& call) {
  if (call.function.hook && (!call.session.has_stopped() || call.function.is_always_hooked)) {
    call.session.guarded([&] { call.function.hook(call); });
  }
}

[[gnu::noinline]] void end_open_batch(Session& session, CallRole role) {
  session.guarded([&] { session.marks().before_other_work(role == CallRole::Transfer); });
}

void on_entering(const DriverCall& call) {
  Session& session = call.session;
  const CallRole role = call.function.role;
  if ((role == CallRole::Work || role == CallRole::Transfer) && session.watch().is_post_mortem() &&
      !session.has_stopped()) {
    end_open_batch(session, role);
  }
  run_hook(call);
}

/// False for a nested driver call, which must not run the outer call's pending actions.
bool is_outermost(const DriverCall& call) {
  return *call.data.correlationData == std::bit_cast<std::uint64_t>(&call.on_return);
}

[[gnu::noinline]] void on_returning(const DriverCall& call) {
  Session& session = call.session;
  if (is_outermost(call) && call.on_return) {
    const auto action = std::exchange(call.on_return, nullptr);
    session.guarded([&] { action(call.result()); });
  }
  run_hook(call);
  if (session.has_stopped()) {
    return;
  }
  session.guarded([&] {
    if (call.function.order_hook && call.result() == CUDA_SUCCESS && session.tracks_order()) {
      call.function.order_hook(call);
    }
    if (call.result() == CUDA_SUCCESS || call.result() == CUDA_ERROR_NOT_READY) {
      session.live().collect();
      // A launch that is known to have ended cannot be suspected later.
      if (call.function.waits && call.result() == CUDA_SUCCESS &&
          session.watch().is_post_mortem()) {
        session.marks().poll();
      }
    } else if (const std::optional<Finding> fault = fault_from(call.result())) {
      session.on_fault(*fault);
    }
  });
}

/// Ends the launch that `call.marked` tracks, if any. Returns whether nothing else is left to do.
bool end_marked_launch(const DriverCall& call) {
  if (call.marked == nullptr || !is_outermost(call)) {
    return false;
  }
  Session& session = call.session;
  const bool has_failed = call.result() != CUDA_SUCCESS;
  session.guarded([&] {
    session.marks().after_launch(*std::exchange(call.marked, nullptr),
                                 has_failed && !fault_from(call.result()));
  });
  return !has_failed && !call.on_return && !session.live().has_open_launches();
}

void on_driver_call(Session& session, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  PendingCall& pending = pending_call();
  const DriverCall call{session, data, guest_subscription->function(id), pending.on_return,
                        pending.marked};
  if (call.is_entering()) {
    const bool is_nested = call.on_return != nullptr || call.marked != nullptr;
    *data.correlationData = is_nested ? 0 : std::bit_cast<std::uint64_t>(&call.on_return);
    if (!is_nested) {
      on_entering(call);
    }
  } else if (data.functionReturnValue != nullptr && !end_marked_launch(call)) {
    on_returning(call);
  }
}

[[gnu::noinline]] void on_resource(Session& session, CUpti_CallbackId id,
                                   const CUpti_ResourceData& resource) {
  if (session.has_stopped()) {
    return;
  }
  session.guarded([&] {
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
      on_context_destroyed(session, resource.context);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
      const auto& module =
          *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
      on_cubin_loaded(session, bytes_of({module.pCubin, module.cubinSize}));
    }
  });
}

/// Programs make several queries for each launch, so queries are skipped as early as possible.
bool is_uneventful_query(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const WatchedFunction& function = guest_subscription->function(id);
  if (function.role != CallRole::Query || function.hook != nullptr) {
    return false;
  }
  if (data.callbackSite == CUPTI_API_ENTER) {
    *data.correlationData = 0;
    return true;
  }
  return data.functionReturnValue == nullptr ||
         *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS;
}

[[gnu::hot, gnu::flatten]] void CUPTIAPI on_callback(void* /*user_data*/,
                                                     CUpti_CallbackDomain domain,
                                                     CUpti_CallbackId id, const void* data) {
  Session* session = guest_session.load(std::memory_order_acquire);
  if (session == nullptr) {
    return;
  }
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    const InsideGuest inside;
    on_resource(*session, id, *static_cast<const CUpti_ResourceData*>(data));
    return;
  }
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (is_uneventful_query(id, call)) {
    return;
  }
  if (is_own_driver_call()) {
    Subscription::on_own_call(id, call);
  } else {
    const InsideGuest inside;
    on_driver_call(*session, id, call);
  }
}

void start_capture(const fs::path& control_folder) {
  const InsideGuest inside;
  guest_subscription = new Subscription(on_callback);
  static auto* const session = new Session(control_folder, *guest_subscription);
  session->guarded([] { session->hook_frameworks(); });
  guest_session = session;
  ::pthread_atfork(nullptr, nullptr, [] {
    if (guest_session.exchange(nullptr) != nullptr) {
      session->frameworks().stop();
      session->link().close_after_fork();
    }
  });
  std::atexit([] {
    if (guest_session != nullptr) {
      const InsideGuest exiting;
      session->guarded([] { session->finish(); });
    }
  });
  guest_subscription->watch_hooked_calls();
  if (session->watch().triggers.any()) {
    guest_subscription->watch_all_calls();
  }
}

}  // namespace
}  // namespace ptxstep

/// The driver calls this from cuInit, in the library that CUDA_INJECTION64_PATH names.
// NOLINTNEXTLINE(readability-identifier-naming): the driver chose the name.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  static std::atomic_flag has_started;
  // The variable is empty in a GPU worker that a captured program starts through the API.
  const char* folder = std::getenv(ptxstep::control_folder_variable);
  if (folder != nullptr && *folder != '\0' && !has_started.test_and_set()) {
    try {
      ptxstep::start_capture(folder);
    } catch (const std::exception& error) {
      ptxstep::report_lost(folder, error.what());
    }
  }
  return 1;
}
