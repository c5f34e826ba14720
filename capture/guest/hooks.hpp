#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <cupti.h>

#include "base/bytes.hpp"

namespace ptxstep {

class Session;
struct DriverCall;
struct StreamMarks;

using Hook = void (*)(const DriverCall&);

/// What a driver function has to do with the GPU's work.
enum class CallRole {
  Ignored,  ///< It is made many times for each launch, and never tells of a fault.
  Query,    ///< It neither gives a stream work nor waits for one.
  Launch,
  Transfer,  ///< A copy or the like, which can fault too.
  Work,      ///< Any other, and any that is not known.
};

struct WatchedFunction {
  Hook hook = nullptr;
  CallRole role = CallRole::Ignored;
  bool waits = false;                   ///< When it succeeds, some launches have ended.
  bool uses_per_thread_stream = false;  ///< For it, a null stream is the thread's own.
  /// Its hook keeps up a change that the guest has made, and runs even once recording has stopped.
  bool is_always_hooked = false;
};

/// `name` is CUPTI's, such as "cuMemcpyHtoDAsync_v2_ptsz".
WatchedFunction how_to_watch(std::string_view name);

/// One call of the program's to the driver, seen on its way in or out. No lock is held.
struct DriverCall {
  Session& session;
  const CUpti_CallbackData& data;
  const WatchedFunction& function;
  /// A hook sets it on the way in. It is called on the way out, even if recording has stopped.
  std::function<void(CUresult)>& on_return;
  /// A launch's hook sets it in place of that, to the stream whose marks have the launch.
  StreamMarks*& marked;

  bool is_entering() const { return data.callbackSite == CUPTI_API_ENTER; }
  bool has_succeeded() const { return !is_entering() && result() == CUDA_SUCCESS; }
  CUresult& result() const { return *static_cast<CUresult*>(data.functionReturnValue); }

  template <typename Arguments>
  const Arguments& arguments() const {
    return *static_cast<const Arguments*>(data.functionParams);
  }
  /// Only on the way in, and only if Subscription::can_change_arguments.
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

/// For the functions of these families that have no row, such as those of later releases.
void on_unknown_graph_change(const DriverCall& call);
void on_begin_stream_capture(const DriverCall& call);

/// What CUPTI reports besides calls. The driver must not be called from these.
void on_context_destroyed(Session& session, CUcontext context);
void on_cubin_loaded(Session& session, ByteSpan cubin);

/// Keeps a call that changes memory apart from the launches that are being recorded. With no
/// stream, the call is taken to follow all work.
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
