#include "capture/guest/hooks.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "capture/guest/order_tracker.hpp"

namespace ptxstep {
namespace {

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

CallRole role_of(std::string_view name) {
  if (starts_with_any(name, {"cuCtxGetCurrent", "cuCtxGetDevice", "cuCtxSetCurrent", "cuDeviceGet",
                             "cuDevicePrimaryCtxGetState", "cuDriverGetVersion", "cuGetError",
                             "cuGetProcAddress", "cuKernelGetAttribute", "cuKernelGetName",
                             "cuThreadExchangeStreamCaptureMode"})) {
    return CallRole::Ignored;
  }
  if (starts_with_any(name, {"cuCtxGet", "cuCtxPopCurrent", "cuCtxPushCurrent", "cuEventCreate",
                             "cuEventDestroy", "cuFunc", "cuKernel", "cuLibraryGet", "cuModuleGet",
                             "cuOccupancy", "cuPointerGet", "cuStreamGet", "cuStreamIsCapturing",
                             "cuTensorMap"})) {
    return CallRole::Query;
  }
  if (starts_with_any(name, {"cuMemcpy", "cuMemset", "cuMemPrefetch", "cuStreamWriteValue",
                             "cuStreamBatchMemOp"})) {
    return CallRole::Transfer;
  }
  return is_among(name, {"cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel",
                         "cuGraphLaunch"})
             ? CallRole::Launch
             : CallRole::Work;
}

std::vector<HookRow> all_hook_rows() {
  std::vector<HookRow> rows;
  for (const auto list : {launch_hooks, graph_hooks, code_hooks, memory_hooks, pool_hooks,
                          transfer_hooks, context_hooks, texture_hooks}) {
    std::ranges::copy(list(), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace

WatchedFunction how_to_watch(std::string_view name) {
  static const std::vector<HookRow> rows = all_hook_rows();
  WatchedFunction function{.uses_per_thread_stream =
                               name.ends_with("_ptsz") || name.ends_with("_ptds")};
  name.remove_suffix(function.uses_per_thread_stream ? std::string_view("_ptsz").size() : 0);
  function.role = role_of(name);
  function.order_hook = order_hook_for(name);
  function.waits = contains(name, "Synchronize") || name.ends_with("Query") ||
                   (name.starts_with("cuMemcpy") && !contains(name, "Async"));
  if (const auto row = std::ranges::find(rows, name, &HookRow::name); row != rows.end()) {
    function.hook = row->hook;
    function.is_always_hooked = row->is_always_hooked;
  } else if (name.starts_with("cuGraphExec") && contains(name, "Set")) {
    function.hook = on_unknown_graph_change;
  } else if (name.starts_with("cuStreamBegin")) {
    function.hook = on_begin_stream_capture;
  }
  return function;
}

}  // namespace ptxstep
