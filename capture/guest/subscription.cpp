#include "capture/guest/subscription.hpp"

#include <dlfcn.h>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "capture/guest/own_calls.hpp"
#include "harness/toolkit/installations.hpp"

#define PTXSTEP_CUPTI(function) cupti_.require<decltype(function)>(#function)

namespace ptxstep {
namespace {

/// A harmless call whose output shows whether the driver used a changed argument.
constexpr CUpti_CallbackId probe_call = CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount;

struct Probe {
  bool was_seen = false;
  int diverted_count = -1;
};

Probe*& current_probe() {
  thread_local Probe* probe = nullptr;
  return probe;
}

/// Returns nothing if the driver refused the call, as it does while the process exits.
std::optional<Probe> send_probe() {
  Probe probe;
  int count = 0;
  current_probe() = &probe;
  const CUresult result = driver().cuDeviceGetCount.attempt(&count);
  current_probe() = nullptr;
  return result == CUDA_SUCCESS ? std::optional(probe) : std::nullopt;
}

bool is_loaded(const std::string& library) {
  return ::dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

/// Loads the program's own CUPTI if it has one, since a process can use only one. Otherwise loads
/// the version of the program's CUDA runtime, or else the newest that the driver supports.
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

}  // namespace

Subscription::Subscription(CUpti_CallbackFunc callback) : cupti_(load_cupti()) {
  const CUptiResult result = PTXSTEP_CUPTI(cuptiSubscribe)(&subscriber_, callback, nullptr);
  if (result != CUPTI_SUCCESS) {
    const char* text = "an unknown error";
    PTXSTEP_CUPTI(cuptiGetResultString)(result, &text);
    throw SystemError("{} would not attach, perhaps because a profiler is using it: {}",
                      cupti_.path().string(), text);
  }
  // Hooks are matched by name, since the loaded CUPTI may know more functions than the headers did.
  const auto name_of = PTXSTEP_CUPTI(cuptiGetCallbackName);
  functions_.resize(2 * std::size_t{CUPTI_DRIVER_TRACE_CBID_SIZE});
  for (CUpti_CallbackId id = 1; id < functions_.size(); ++id) {
    const char* name = nullptr;
    if (name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS && name != nullptr) {
      functions_[id] = how_to_watch(name);
    }
  }
}

std::string Subscription::toolkit() const {
  return "CUPTI " + without(cupti_.path().filename(), "libcupti.so.");
}

bool Subscription::is_as_new_as_driver() const {
  // From CUDA 13 on, CUPTI's version is written as 130001 for 13.0.1. Older ones are smaller.
  std::uint32_t version = 0;
  int driver_cuda = 0;
  if (auto* get = reinterpret_cast<decltype(cuptiGetVersion)*>(cupti_.find("cuptiGetVersion"))) {
    get(&version);
  }
  driver().cuDriverGetVersion(&driver_cuda);
  return std::pair(version / 10000, version / 100 % 100) >=
         std::pair<std::uint32_t, std::uint32_t>(driver_cuda / 1000, driver_cuda % 1000 / 10);
}

void Subscription::enable(CUpti_CallbackDomain domain, CUpti_CallbackId id) const {
  PTXSTEP_CUPTI(cuptiEnableCallback)(1, subscriber_, domain, id);
}

void Subscription::watch_hooked_calls() const {
  for (CUpti_CallbackId id = 1; id < functions_.size(); ++id) {
    if (functions_[id].hook != nullptr || functions_[id].order_hook != nullptr ||
        id == probe_call) {
      enable(CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
  enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
}

void Subscription::watch_all_calls() const {
  for (CUpti_CallbackId id = 1; id < functions_.size(); ++id) {
    if (functions_[id].role != CallRole::Ignored) {
      enable(CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
}

bool Subscription::is_attached() {
  const std::optional<Probe> probe = send_probe();
  return !probe || probe->was_seen;
}

bool Subscription::can_change_arguments() {
  // CUPTI need not report a call that is made inside a callback, so another thread makes it.
  static const bool can = [] {
    std::optional<Probe> probe;
    start_in_background([&] {
      const bool was_own = std::exchange(is_own_driver_call(), true);
      probe = send_probe();
      is_own_driver_call() = was_own;
    }).get();
    return probe && probe->diverted_count >= 0;
  }();
  return can;
}

[[gnu::noinline]] void Subscription::on_own_call(CUpti_CallbackId id,
                                                 const CUpti_CallbackData& call) {
  if (id == probe_call && current_probe() != nullptr && call.callbackSite == CUPTI_API_ENTER) {
    current_probe()->was_seen = true;
    static_cast<cuDeviceGetCount_params*>(const_cast<void*>(call.functionParams))->count =
        &current_probe()->diverted_count;
  }
}

}  // namespace ptxstep
