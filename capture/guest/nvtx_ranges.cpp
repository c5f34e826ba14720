// NVTX loads this library itself, so ranges that open before CUDA starts are seen too.

#include "capture/guest/nvtx_ranges.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cwchar>
#include <mutex>
#include <set>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "capture/frameworks/xla/operations.hpp"
#include "capture/guest/nvtx_payloads.hpp"
#include "capture/protocol/control_folder.hpp"

namespace ptxstep {
namespace {

struct NvtxState {
  std::string chosen_name;
  std::atomic<int> open_ranges = 0;
  std::atomic<nvtxDomainHandle_t> xla_domain = nullptr;
  std::mutex mutex;
  std::set<std::string> registered;  ///< A handle is the address of its text.
};

NvtxState& nvtx_state() {
  static auto* const state = new NvtxState;
  return *state;
}

bool is_chosen(const char* name) {
  return name != nullptr && *name != '\0' && nvtx_state().chosen_name == name;
}

bool is_chosen(const wchar_t* name) {
  return name != nullptr && *name != L'\0' &&
         std::ranges::equal(std::wstring_view(name), nvtx_state().chosen_name);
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

/// The ranges that one thread has pushed in one domain. NVTX calls the handlers from C, so they
/// must not throw, and the stacks therefore have a fixed size and allocate nothing.
struct RangeStack {
  nvtxDomainHandle_t domain = nullptr;
  int depth = 0;
  int chosen_depth = 0;  ///< The depth of the outermost open range with the chosen name, or 0.
};

/// Null if this thread has ranges open in too many other domains.
RangeStack* pushed_ranges(nvtxDomainHandle_t domain) {
  thread_local std::array<RangeStack, 64> stacks;
  auto* stack = std::ranges::find(stacks, domain, &RangeStack::domain);
  if (stack == stacks.end()) {
    stack = std::ranges::find(stacks, 0, &RangeStack::depth);
  }
  if (stack == stacks.end()) {
    return nullptr;
  }
  stack->domain = domain;
  return stack;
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
  RangeStack* stack = pushed_ranges(domain);
  if (stack == nullptr) {
    return -1;
  }
  if (stack->chosen_depth == 0 && start_range(name) == chosen_range_id) {
    stack->chosen_depth = stack->depth + 1;
  }
  return stack->depth++;
}

template <typename Name>
int push_range(Name name) {
  return push_in_domain(nullptr, name);
}

int pop_in_domain(nvtxDomainHandle_t domain) {
  RangeStack* stack = pushed_ranges(domain);
  if (stack == nullptr || stack->depth == 0) {
    return -1;
  }
  if (stack->chosen_depth == stack->depth) {
    end_range(chosen_range_id);
    stack->chosen_depth = 0;
  }
  return --stack->depth;
}

template <typename Handle>
Handle register_text(const char* text) noexcept {
  try {
    const std::lock_guard lock(nvtx_state().mutex);
    const std::string& kept = *nvtx_state().registered.emplace(text == nullptr ? "" : text).first;
    return reinterpret_cast<Handle>(const_cast<char*>(kept.c_str()));
  } catch (const std::exception&) {
    return nullptr;
  }
}

/// A library describes its work only in a domain that is not null, and that costs it time.
nvtxDomainHandle_t create_domain(const char* name) {
  if (name != nullptr && name == xla_nvtx_domain) {
    return nvtx_state().xla_domain = register_text<nvtxDomainHandle_t>(name);
  }
  return nvtx_state().chosen_name.empty() ? nullptr : register_text<nvtxDomainHandle_t>(name);
}

bool is_xla_domain(nvtxDomainHandle_t domain) {
  return domain != nullptr && domain == nvtx_state().xla_domain;
}

XlaRange xla_range_of(const nvtxEventAttributes_t& attributes) {
  XlaRange range{.instruction = text_in_payload(attributes, "HLO"),
                 .called = text_in_payload(attributes, "Called HLO"),
                 .locations = text_in_payload(attributes, "Source locations")};
  if (range.locations == nullptr) {
    range.locations = text_in_payload(attributes, "Common source locations");
  }
  if (attributes.messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
    range.title = reinterpret_cast<const char*>(attributes.message.registered);
  } else if (attributes.messageType == NVTX_MESSAGE_TYPE_ASCII &&
             attributes.message.ascii != nullptr &&
             std::string_view(attributes.message.ascii).starts_with("Thunk:")) {
    range.title = register_text<const char*>(attributes.message.ascii);
  }
  return range;
}

int on_domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  if (is_xla_domain(domain)) {
    push_xla_range(attributes ? xla_range_of(*attributes) : XlaRange());
  }
  return push_in_domain(domain, attributes);
}

int on_domain_pop(nvtxDomainHandle_t domain) {
  if (is_xla_domain(domain)) {
    pop_xla_range();
  }
  return pop_in_domain(domain);
}

void install_nvtx_handlers(const NvtxExportTableCallbacks& callbacks) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  const auto install = [&](unsigned id, auto* handler) {
    if (id < size && table[id] != nullptr) {
      *table[id] = reinterpret_cast<NvtxFunctionPointer>(handler);
    }
  };
  if (callbacks.GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) != 0) {
    install(
        NVTX_CBID_CORE2_DomainRegisterStringA, +[](nvtxDomainHandle_t, const char* text) {
          return register_text<nvtxStringHandle_t>(text);
        });
    install(NVTX_CBID_CORE2_DomainCreateA, &create_domain);
    install(NVTX_CBID_CORE2_DomainRangePushEx, &on_domain_push);
    install(NVTX_CBID_CORE2_DomainRangePop, &on_domain_pop);
  }
  // With no handlers, the rest of NVTX costs the program nothing.
  if (nvtx_state().chosen_name.empty()) {
    return;
  }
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
    install(
        NVTX_CBID_CORE2_DomainRangeStartEx,
        +[](nvtxDomainHandle_t, Attributes name) { return start_range(name); });
    install(
        NVTX_CBID_CORE2_DomainRangeEnd,
        +[](nvtxDomainHandle_t, nvtxRangeId_t id) { end_range(id); });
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
      nvtx_state().chosen_name = environment_variable(nvtx_range_variable).value_or("");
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
