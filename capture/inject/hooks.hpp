#pragma once

#include <array>

#include <cupti.h>

#include "capture/inject/capture_session.hpp"

namespace ptxstep {

/// One call of the program's to the driver, seen on its way in or out.
struct DriverCall {
  CaptureSession& session;
  const CUpti_CallbackData& data;
  /// Held when a hook is called. A hook that moves it away keeps other threads waiting.
  std::unique_lock<std::mutex>& lock;

  bool is_entering() const { return data.callbackSite == CUPTI_API_ENTER; }
  bool has_succeeded() const {
    return !is_entering() &&
           *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS;
  }
  template <typename Arguments>
  const Arguments& arguments() const {
    return *static_cast<const Arguments*>(data.functionParams);
  }
};

using Hook = void (*)(const DriverCall&);

/// By CUPTI's number for each driver function; null for those that capture does not watch.
using HookTable = std::array<Hook, CUPTI_DRIVER_TRACE_CBID_SIZE>;
HookTable list_hooks();

/// The session's lock, if this thread kept it on its way into a launch.
std::unique_lock<std::mutex>& lock_kept_for_launch();

/// The driver has loaded machine code, on this thread.
void on_cubin_loaded(CaptureSession& session, ByteSpan cubin);

}  // namespace ptxstep
