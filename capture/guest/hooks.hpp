#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <cupti.h>

#include "base/bytes.hpp"

namespace ptxstep {

class Session;
struct Caller;
struct DriverCall;
struct GpuContext;
struct StreamMarks;

using Hook = void (*)(const DriverCall&);

/// How a driver function relates to the GPU's work.
enum class CallRole {
  Ignored,  ///< Called many times for each launch, and never reports a fault.
  Query,    ///< Neither enqueues work nor waits for a stream.
  Launch,
  Transfer,  ///< A copy or the like, which can fault too.
  Work,      ///< Any other function, including unknown ones.
};

struct WatchedFunction {
  Hook hook = nullptr;
  Hook order_hook = nullptr;  ///< Runs after the call has succeeded, if launches are recorded live.
  CallRole role = CallRole::Ignored;
  bool waits = false;                   ///< When it succeeds, some launches have ended.
  bool uses_per_thread_stream = false;  ///< A null stream means the per-thread stream.
  /// Whether the hook runs even after recording stops, to maintain a change that the guest made.
  bool is_always_hooked = false;
};

/// `name` is CUPTI's, such as "cuMemcpyHtoDAsync_v2_ptsz".
WatchedFunction how_to_watch(std::string_view name);

/// One of the program's driver calls, seen on entry or on return. No lock is held.
struct DriverCall {
  Session& session;
  const CUpti_CallbackData& data;
  const WatchedFunction& function;
  /// A hook may set this on entry. It is called on return, even if recording has stopped.
  std::function<void(CUresult)>& on_return;
  /// A launch's hook sets this instead of `on_return`, to the marks of the launch's stream.
  StreamMarks*& marked;

  bool is_entering() const { return data.callbackSite == CUPTI_API_ENTER; }
  bool has_succeeded() const { return !is_entering() && result() == CUDA_SUCCESS; }
  CUresult& result() const { return *static_cast<CUresult*>(data.functionReturnValue); }

  template <typename Arguments>
  const Arguments& arguments() const {
    return *static_cast<const Arguments*>(data.functionParams);
  }
  /// Use only on entry, and only if Subscription::can_change_arguments.
  template <typename Arguments>
  Arguments& changeable_arguments() const {
    return *static_cast<Arguments*>(const_cast<void*>(data.functionParams));
  }

  CUstream stream(CUstream given) const {
    return given == nullptr && function.uses_per_thread_stream ? CU_STREAM_PER_THREAD : given;
  }
};

/// A hook, by the function's name without the suffix for per-thread streams.
struct HookRow {
  std::string_view name;
  Hook hook = nullptr;
  bool is_always_hooked = false;
};

std::vector<HookRow> launch_hooks();
std::vector<HookRow> graph_hooks();
std::vector<HookRow> code_hooks();
std::vector<HookRow> memory_hooks();
std::vector<HookRow> pool_hooks();
std::vector<HookRow> transfer_hooks();
std::vector<HookRow> context_hooks();
std::vector<HookRow> texture_hooks();

/// Hooks for cuGraphExec setters and cuStreamBegin functions that have no row, such as new ones.
void on_unknown_graph_change(const DriverCall& call);
void on_begin_stream_capture(const DriverCall& call);

/// Called on entry to a call that adds a node to the graph that `stream` is being captured into.
void note_captured_node(const DriverCall& call, CUstream stream, Caller caller);

/// Loads the guest's kernels, if this is the first of the context's work. Later, it could block.
void prepare_context(Session& session, GpuContext& context);

/// Handlers for CUPTI's resource callbacks. They must not call the driver.
void on_context_destroyed(Session& session, CUcontext context);
void on_cubin_loaded(Session& session, ByteSpan cubin);

/// Keeps a call that changes memory from overlapping the launches that are being recorded. With no
/// stream, the call is assumed to be ordered after all work.
void take_turn(const DriverCall& call, std::optional<CUstream> stream);

// These give a hook the type of its function's arguments, and some of their members.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names.
#define PTXSTEP_HOOK(function, hook) {#function, hook<function##_params>}
#define PTXSTEP_HOOK_ON(function, hook, member) \
  {#function, hook<function##_params, &function##_params::member>}
#define PTXSTEP_HOOK_WITH(function, hook, first, second) \
  {#function, hook<function##_params, &function##_params::first, &function##_params::second>}
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ptxstep
