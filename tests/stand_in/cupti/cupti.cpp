// A libcupti with only the callback API, over the stand-in driver.

#include <algorithm>
#include <span>

#include "tests/stand_in/driver/tracing.hpp"

namespace {

using ptxstep::stand_in::stand_in_tracing;

CUpti_SubscriberHandle only_subscriber() {
  return reinterpret_cast<CUpti_SubscriberHandle>(stand_in_tracing());
}

bool is_subscribed(CUpti_SubscriberHandle subscriber) {
  return subscriber == only_subscriber() && stand_in_tracing()->callback != nullptr;
}

/// Empty for a domain in which the stand-in has nothing to tell.
std::span<std::atomic<bool>> switches_of(CUpti_CallbackDomain domain) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    return stand_in_tracing()->functions;
  }
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    return stand_in_tracing()->resources;
  }
  return {};
}

}  // namespace

#pragma GCC visibility push(default)

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* userdata) {
  if (subscriber == nullptr || callback == nullptr) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  if (CUpti_CallbackFunc none = nullptr;
      !stand_in_tracing()->callback.compare_exchange_strong(none, callback)) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  stand_in_tracing()->user_data = userdata;
  *subscriber = only_subscriber();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  std::ranges::fill(stand_in_tracing()->functions, false);
  std::ranges::fill(stand_in_tracing()->resources, false);
  stand_in_tracing()->callback = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  return is_subscribed(subscriber) ? cuptiFinalize() : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  if (!is_subscribed(subscriber) || cbid >= switches_of(domain).size()) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  switches_of(domain)[cbid] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackState(uint32_t* enable, CUpti_SubscriberHandle subscriber,
                                  CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  if (!is_subscribed(subscriber) || cbid >= switches_of(domain).size()) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  *enable = switches_of(domain)[cbid] ? 1 : 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
  if (!is_subscribed(subscriber)) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  std::ranges::fill(switches_of(domain), enable != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char** name) {
  const auto& names = stand_in_tracing()->function_names;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || cbid >= names.size() || names[cbid] == nullptr) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  *name = names[cbid];
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(std::uint32_t* version) {
  *version = CUDA_VERSION / 1000 * 10000 + CUDA_VERSION % 1000 / 10 * 100;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** str) {
  switch (result) {
    case CUPTI_SUCCESS:
      *str = "CUPTI_SUCCESS";
      return CUPTI_SUCCESS;
    case CUPTI_ERROR_INVALID_PARAMETER:
      *str = "CUPTI_ERROR_INVALID_PARAMETER";
      return CUPTI_SUCCESS;
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      *str = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
      return CUPTI_SUCCESS;
    default:
      return CUPTI_ERROR_INVALID_PARAMETER;
  }
}

#pragma GCC visibility pop
