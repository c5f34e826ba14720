// Where the driver enters the library, and its subscription to CUPTI. Nothing here may throw into
// the program, end it, or run in a child that it has forked.

#include <algorithm>
#include <atomic>
#include <cerrno>

#include <dlfcn.h>
#include <pthread.h>

#include "base/text.hpp"
#include "capture/inject/hooks.hpp"
#include "harness/toolkit/installations.hpp"

#define PTXSTEP_CUPTI(function) cupti.require<decltype(function)>(#function)

namespace ptxstep {
namespace {

std::atomic<bool> is_forked_child = false;

const HookTable driver_hooks = list_hooks();

Hook hook_for(CUpti_CallbackId id) { return id < driver_hooks.size() ? driver_hooks[id] : nullptr; }

bool is_loaded(const std::string& library) {
  return ::dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

/// The program's own CUPTI if it has one, since a process can use only one; else that of the
/// program's CUDA runtime; else the newest that the driver supports.
SharedLibrary load_cupti() {
  int driver_cuda = 0;
  driver().cuDriverGetVersion(&driver_cuda);
  constexpr int oldest_major = 12;
  for (int major = driver_cuda / 1000; major >= oldest_major; --major) {
    if (const std::string name = fmt::format("libcupti.so.{}", major); is_loaded(name)) {
      return SharedLibrary(name);
    }
  }
  for (int major = driver_cuda / 1000; major >= oldest_major; --major) {
    const auto found = is_loaded(fmt::format("libcudart.so.{}", major))
                           ? find_cuda_library("cupti", major)
                           : std::nullopt;
    if (found) {
      return SharedLibrary(*found);
    }
  }
  return SharedLibrary(find_cupti(driver_cuda));
}

std::optional<Finding> fault_reported_by(const CUpti_CallbackData& call) {
  if (call.callbackSite != CUPTI_API_EXIT || call.functionReturnValue == nullptr) {
    return std::nullopt;
  }
  return fault_from(*static_cast<const CUresult*>(call.functionReturnValue));
}

void dispatch(CaptureSession& session, CUpti_CallbackDomain domain, CUpti_CallbackId id,
              const void* data, std::unique_lock<std::mutex>& lock) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    if (const Hook hook = hook_for(id)) {
      hook({session, call, lock});
    }
    if (const auto fault = fault_reported_by(call); fault && !session.snapshots().has_stopped()) {
      session.on_fault(*fault);
    }
    return;
  }
  const auto& resource = *static_cast<const CUpti_ResourceData*>(data);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    session.forget_context(resource.context);
  } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    const auto& module = *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
    on_cubin_loaded(session, bytes_of({module.pCubin, module.cubinSize}));
  }
}

void give_up_quietly(CaptureSession& session, const std::exception& error) noexcept {
  try {
    // One of our own calls may be the first to meet the program's fault.
    const auto* from_driver = dynamic_cast<const DriverError*>(&error);
    if (const auto fault = from_driver ? fault_from(from_driver->result()) : std::nullopt) {
      session.on_fault(*fault);
    } else {
      session.snapshots().give_up(error.what());
    }
  } catch (const std::exception&) {
    std::fputs("ptxstep: warning: recording has stopped, and the program goes on\n", stderr);
  }
}

void CUPTIAPI on_callback(void* user_data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  auto& session = *static_cast<CaptureSession*>(user_data);
  const bool is_resource = domain == CUPTI_CB_DOMAIN_RESOURCE;
  bool& is_inside_callback = is_own_driver_call();
  if (is_forked_child || (is_inside_callback && !is_resource)) {
    return;
  }
  if (!is_resource && !hook_for(id)) {
    is_inside_callback = true;
    const bool has_faulted =
        fault_reported_by(*static_cast<const CUpti_CallbackData*>(data)).has_value();
    is_inside_callback = false;
    if (!has_faulted) {
      return;
    }
  }
  const int saved_errno = errno;
  const bool was_inside = std::exchange(is_inside_callback, true);
  std::unique_lock<std::mutex>& kept = lock_kept_for_launch();
  std::unique_lock<std::mutex> lock;
  if (kept && !is_resource) {
    lock = std::move(kept);
  } else if (!kept && !was_inside) {
    lock = std::unique_lock(session.mutex());
  }
  try {
    if (!session.snapshots().has_stopped()) {
      dispatch(session, domain, id, data, lock);
    }
  } catch (const std::exception& error) {
    give_up_quietly(session, error);
  }
  is_inside_callback = was_inside;
  errno = saved_errno;
}

/// Such calls are made many times for each launch, and do not ask the GPU anything.
bool is_frequent_query(std::string_view function) {
  constexpr std::array prefixes{"cuCtxGet",
                                "cuCtxSetCurrent",
                                "cuDeviceGet",
                                "cuDevicePrimaryCtxGetState",
                                "cuGetError",
                                "cuKernelGetAttribute",
                                "cuKernelGetName",
                                "cuStreamGetCtx",
                                "cuThreadExchangeStreamCaptureMode"};
  return std::ranges::any_of(prefixes,
                             [&](const char* prefix) { return function.starts_with(prefix); });
}

void subscribe(CaptureSession& session) {
  const SharedLibrary cupti = load_cupti();
  CUpti_SubscriberHandle subscriber = nullptr;
  const CUptiResult result = PTXSTEP_CUPTI(cuptiSubscribe)(&subscriber, on_callback, &session);
  if (result != CUPTI_SUCCESS) {
    const char* text = "an unknown error";
    PTXSTEP_CUPTI(cuptiGetResultString)(result, &text);
    throw SystemError("{} would not attach, perhaps because a profiler is using it: {}",
                      cupti.path().string(), text);
  }
  for (CUpti_CallbackId id = 0; id < driver_hooks.size(); ++id) {
    if (hook_for(id)) {
      PTXSTEP_CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
  for (const auto id :
       {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_LOADED}) {
    PTXSTEP_CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  // Any call may be the one through which the program learns of a fault.
  if (session.is_in_flight_mode()) {
    PTXSTEP_CUPTI(cuptiEnableDomain)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    // The CUPTI that was loaded may know more functions than the headers did.
    for (CUpti_CallbackId id = 1; id < 2 * driver_hooks.size(); ++id) {
      const char* name = nullptr;
      if (PTXSTEP_CUPTI(cuptiGetCallbackName)(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) ==
              CUPTI_SUCCESS &&
          name != nullptr && is_frequent_query(name)) {
        PTXSTEP_CUPTI(cuptiEnableCallback)(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
      }
    }
  }
  session.snapshots().set_toolkit("CUPTI " + without(cupti.path().filename(), "libcupti.so."));
}

void start_capture(const fs::path& control_folder) {
  // Never destroyed: the program may launch from other threads while it exits.
  static auto* const session = new CaptureSession(control_folder);
  ::pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  // A program may end without ever waiting for its last launches.
  std::atexit([] {
    if (std::unique_lock lock(session->mutex(), std::try_to_lock);
        lock && !is_forked_child && !session->snapshots().has_stopped()) {
      is_own_driver_call() = true;
      try {
        session->finish();
      } catch (const std::exception& error) {
        give_up_quietly(*session, error);
      }
      is_own_driver_call() = false;
    }
  });
  try {
    subscribe(*session);
  } catch (const std::exception& error) {
    give_up_quietly(*session, error);
  }
}

}  // namespace
}  // namespace ptxstep

/// The driver calls this from cuInit, in the library that CUDA_INJECTION64_PATH names.
// NOLINTNEXTLINE(readability-identifier-naming): the driver chose the name.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  static std::once_flag once;
  std::call_once(once, [] {
    try {
      if (const auto folder = ptxstep::environment_variable(ptxstep::control_folder_variable)) {
        ptxstep::start_capture(*folder);
      }
    } catch (const std::exception& error) {
      std::fprintf(stderr, "ptxstep: warning: nothing will be recorded: %s\n", error.what());
    }
  });
  return 1;
}
