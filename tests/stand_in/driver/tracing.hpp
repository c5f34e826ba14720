#pragma once

// What the stand-in CUPTI and the stand-in driver share.

#include <array>
#include <atomic>
#include <cstdint>

#include <cupti.h>

namespace ptxstep::stand_in {

/// It takes no lock, so that callbacks are as concurrent as the program's calls.
struct Tracing {
  template <std::size_t count>
  using Switches = std::array<std::atomic<bool>, count>;

  std::atomic<CUpti_CallbackFunc> callback = nullptr;
  std::atomic<void*> user_data = nullptr;
  Switches<CUPTI_DRIVER_TRACE_CBID_SIZE> functions{};
  Switches<CUPTI_CBID_RESOURCE_SIZE> resources{};
  /// Only of the functions that the stand-in has.
  std::array<const char*, CUPTI_DRIVER_TRACE_CBID_SIZE> function_names{};
};

extern "C" __attribute__((visibility("default"))) Tracing* stand_in_tracing();

/// Tells the subscriber, if it has asked.
void announce_resource(CUpti_CallbackIdResource event, CUcontext context);

/// The callbacks around one call of a driver function.
class TracedCall {
 public:
  TracedCall(CUpti_CallbackId id, const void* parameters);
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;

  /// Returns the result as the subscriber left it.
  CUresult finish(CUresult result);

 private:
  bool tell_subscriber(CUpti_ApiCallbackSite site);

  CUpti_CallbackId id_;
  CUpti_CallbackData data_{};
  std::uint64_t correlation_data_ = 0;
  bool has_entered_ = false;
};

}  // namespace ptxstep::stand_in
