#include "tests/stand_in/driver/tracing.hpp"

#include "tests/stand_in/driver/context.hpp"

namespace ptxstep::stand_in {

Tracing* stand_in_tracing() {
  static Tracing tracing;
  return &tracing;
}

void announce_resource(CUpti_CallbackIdResource event, CUcontext context) {
  const Tracing& tracing = *stand_in_tracing();
  if (const CUpti_CallbackFunc callback = tracing.callback; callback && tracing.resources[event]) {
    const CUpti_ResourceData data{.context = context};
    callback(tracing.user_data, CUPTI_CB_DOMAIN_RESOURCE, event, &data);
  }
}

TracedCall::TracedCall(CUpti_CallbackId id, const void* parameters) : id_(id) {
  static std::atomic<std::uint32_t> calls = 0;
  data_.functionName = stand_in_tracing()->function_names[id];
  data_.functionParams = parameters;
  data_.correlationData = &correlation_data_;
  data_.correlationId = ++calls;
  has_entered_ = tell_subscriber(CUPTI_API_ENTER);
}

CUresult TracedCall::finish(CUresult result) {
  if (has_entered_) {
    data_.functionReturnValue = &result;
    tell_subscriber(CUPTI_API_EXIT);
    data_.functionReturnValue = nullptr;
  }
  return result;
}

bool TracedCall::tell_subscriber(CUpti_ApiCallbackSite site) {
  const Tracing& tracing = *stand_in_tracing();
  const CUpti_CallbackFunc callback = tracing.callback;
  if (callback == nullptr || !tracing.functions[id_]) {
    return false;
  }
  data_.callbackSite = site;
  data_.context = current_context_handle();
  data_.contextUid = data_.context != nullptr ? 1 : 0;
  callback(tracing.user_data, CUPTI_CB_DOMAIN_DRIVER_API, id_, &data_);
  return true;
}

}  // namespace ptxstep::stand_in
