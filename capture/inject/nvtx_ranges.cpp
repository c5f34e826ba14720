// NVTX loads this library itself, so ranges that open before CUDA starts are seen too.

#include "capture/inject/nvtx_ranges.hpp"

#include <atomic>
#include <cwchar>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "capture/record/control_folder.hpp"

namespace ptxstep {
namespace {

struct NvtxState {
  std::string chosen_name;
  std::atomic<int> open_ranges = 0;
  std::mutex mutex;
  std::set<std::string> registered;  ///< A handle is the address of its text.
};

NvtxState& nvtx_state() {
  static auto* const state = new NvtxState;
  return *state;
}

bool is_chosen(const char* name) { return name != nullptr && nvtx_state().chosen_name == name; }

bool is_chosen(const wchar_t* name) {
  return name != nullptr && std::ranges::equal(std::wstring_view(name), nvtx_state().chosen_name);
}

bool is_chosen(const nvtxEventAttributes_t* attributes) {
  switch (attributes == nullptr ? NVTX_MESSAGE_UNKNOWN : attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
      return is_chosen(attributes->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
      return is_chosen(attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
      return is_chosen(reinterpret_cast<const char*>(attributes->message.registered));
    default:
      return false;
  }
}

/// For each range that this thread has pushed in a domain, whether it is the chosen one.
std::vector<bool>& pushed_ranges(nvtxDomainHandle_t domain) {
  // Never destroyed: a range may be popped by a destructor that runs after this thread's own.
  thread_local auto* const stacks = new std::map<nvtxDomainHandle_t, std::vector<bool>>;
  return (*stacks)[domain];
}

// A range's id says only whether it is the chosen one.
constexpr nvtxRangeId_t chosen_range_id = 1;
constexpr nvtxRangeId_t other_range_id = 2;

template <typename Name>
nvtxRangeId_t start_range(Name name) {
  const bool chosen = is_chosen(name);
  nvtx_state().open_ranges += chosen ? 1 : 0;
  return chosen ? chosen_range_id : other_range_id;
}

void end_range(nvtxRangeId_t id) { nvtx_state().open_ranges -= id == chosen_range_id ? 1 : 0; }

template <typename Name>
int push_in_domain(nvtxDomainHandle_t domain, Name name) {
  pushed_ranges(domain).push_back(start_range(name) == chosen_range_id);
  return static_cast<int>(pushed_ranges(domain).size()) - 1;
}

template <typename Name>
int push_range(Name name) {
  return push_in_domain(nullptr, name);
}

int pop_in_domain(nvtxDomainHandle_t domain) {
  std::vector<bool>& stack = pushed_ranges(domain);
  if (stack.empty()) {
    return -1;
  }
  end_range(stack.back() ? chosen_range_id : other_range_id);
  stack.pop_back();
  return static_cast<int>(stack.size());
}

template <typename Handle>
Handle register_text(const char* text) {
  const std::lock_guard lock(nvtx_state().mutex);
  const std::string& kept = *nvtx_state().registered.emplace(text == nullptr ? "" : text).first;
  return reinterpret_cast<Handle>(const_cast<char*>(kept.c_str()));
}

void install_nvtx_handlers(const NvtxExportTableCallbacks& callbacks) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  const auto install = [&](unsigned id, auto* handler) {
    if (id < size && table[id] != nullptr) {
      *table[id] = reinterpret_cast<NvtxFunctionPointer>(handler);
    }
  };
  using Attributes = const nvtxEventAttributes_t*;
  if (callbacks.GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) != 0) {
    install(NVTX_CBID_CORE_RangeStartA, &start_range<const char*>);
    install(NVTX_CBID_CORE_RangeStartW, &start_range<const wchar_t*>);
    install(NVTX_CBID_CORE_RangeStartEx, &start_range<Attributes>);
    install(NVTX_CBID_CORE_RangeEnd, &end_range);
    install(NVTX_CBID_CORE_RangePushA, &push_range<const char*>);
    install(NVTX_CBID_CORE_RangePushW, &push_range<const wchar_t*>);
    install(NVTX_CBID_CORE_RangePushEx, &push_range<Attributes>);
    install(NVTX_CBID_CORE_RangePop, +[] { return pop_in_domain(nullptr); });
  }
  if (callbacks.GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) != 0) {
    install(NVTX_CBID_CORE2_DomainCreateA, &register_text<nvtxDomainHandle_t>);
    install(
        NVTX_CBID_CORE2_DomainRegisterStringA, +[](nvtxDomainHandle_t, const char* text) {
          return register_text<nvtxStringHandle_t>(text);
        });
    install(
        NVTX_CBID_CORE2_DomainRangeStartEx,
        +[](nvtxDomainHandle_t, Attributes name) { return start_range(name); });
    install(
        NVTX_CBID_CORE2_DomainRangeEnd,
        +[](nvtxDomainHandle_t, nvtxRangeId_t id) { end_range(id); });
    install(NVTX_CBID_CORE2_DomainRangePushEx, &push_in_domain<Attributes>);
    install(NVTX_CBID_CORE2_DomainRangePop, &pop_in_domain);
  }
}

}  // namespace

bool is_in_chosen_nvtx_range() { return nvtx_state().open_ranges > 0; }

}  // namespace ptxstep

/// Each library that uses NVTX calls this, in the library that NVTX_INJECTION64_PATH names.
// NOLINTNEXTLINE(readability-identifier-naming): NVTX chose the name.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  using namespace ptxstep;
  try {
    static std::once_flag once;
    std::call_once(once, [] {
      const ControlFolder control(environment_variable(control_folder_variable).value_or(""));
      nvtx_state().chosen_name = control.read_settings().nvtx_range;
    });
    const auto* callbacks =
        static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
    if (callbacks != nullptr) {
      install_nvtx_handlers(*callbacks);
    }
    return 1;
  } catch (const std::exception&) {
    return 0;
  }
}
