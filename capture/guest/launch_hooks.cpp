#include "capture/guest/graph_runner.hpp"
#include "capture/guest/session.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

template <typename Arguments>
[[gnu::always_inline]] inline LaunchCall decode_launch(const Arguments& arguments) {
  LaunchCall call{.function = arguments.f, .parameters = arguments.kernelParams};
  const auto read_configuration = [&](const auto& from) {
    call.set_configuration(from);
    call.stream = from.hStream;
  };
  if constexpr (requires { arguments.config; }) {
    if (arguments.config == nullptr) {
      return {};
    }
    read_configuration(*arguments.config);
    call.add_attributes({arguments.config->attrs, arguments.config->numAttrs});
  } else {
    read_configuration(arguments);
  }
  if constexpr (requires { arguments.extra; }) {
    call.extra = arguments.extra;
  } else {
    call.shape.cooperative = true;
  }
  return call;
}

/// The driver will refuse the program's call for the same reason, so there is nothing to record.
bool is_bad_argument(const DriverError& error) {
  return error.result() == CUDA_ERROR_INVALID_HANDLE ||
         error.result() == CUDA_ERROR_INVALID_VALUE || error.result() == CUDA_ERROR_INVALID_CONTEXT;
}

/// CuPy's and XLA's tensors are found through the launch's pointers.
void add_arguments(Session& session, const LaunchCall& launch, const LoadedFunction& function,
                   Caller& caller) {
  if (session.frameworks().reads_arguments(caller)) {
    Bytes bytes;
    launch.copy_parameters(function.layout, bytes);
    session.frameworks().add_arguments(caller, {function.layout, bytes});
  }
}

/// `caller` is set if it has been looked up already.
void count_submission(Session& session, const GpuStream& stream, Submission& submission,
                      std::optional<Caller> caller = {}) {
  prepare_context(session, *stream.context);
  submission.context = stream.context;
  submission.stack_bytes = stream.context->stack_bytes.load(std::memory_order_relaxed);
  session.counter().count(submission);
  if (submission.is_chosen) {
    submission.caller = caller ? std::move(*caller) : session.frameworks().caller();
  }
}

LaunchOrder place_in_order(Session& session, const GpuStream& stream, const LaunchCall& launch,
                           std::uint64_t sequence) {
  if (!session.tracks_order()) {
    return {};
  }
  LaunchOrder order = session.order().add_launch(stream, sequence, launch.is_programmatic);
  if (launch.records_event) {
    session.order().wait_on_host_for_all();
  }
  return order;
}

void launch_recorded(const DriverCall& call, const std::shared_ptr<GpuStream>& stream,
                     const Submission& submission, const LaunchOrder& order) {
  Session& session = call.session;
  LaunchDescription description = session.describer().describe(submission)[0];
  description.order = order;
  const auto open = session.live().begin(stream, std::move(description));
  if (open) {
    call.on_return = [&session, open](CUresult result) { session.live().end(open, result); };
  } else {
    take_turn(call, stream->handle);
  }
}

/// Adds a chosen launch to its operator's work once the driver has taken it.
void follow_launch(const DriverCall& call, const std::shared_ptr<GpuStream>& stream,
                   const LaunchCall& launch, Submission submission, bool is_captured) {
  Session& session = call.session;
  if (!submission.caller.op) {
    session.follower().running().count_missed(display_name(*submission.call.identity.name));
    session.follower().on_unseen_write();
    session.follower().forget_collectives();
    return;
  }
  if (!is_captured) {
    session.follower().before_work(*submission.caller.op, stream);
  }
  launch.copy_parameters(submission.call.function->layout, submission.call.parameter_bytes);
  call.on_return = [&session, stream, submission = std::move(submission), is_captured,
                    first = std::move(call.on_return)](CUresult result) mutable {
    if (first) {
      first(result);
    }
    if (result == CUDA_SUCCESS) {
      const std::shared_ptr<OperatorRecord> record = submission.caller.op;
      session.follower().running().add_launch(stream, std::move(submission), is_captured);
      // A kernel that is an operator of its own has now ended.
      if (record->is_one_launch()) {
        session.on_operator_ended(record);
      }
    }
  };
}

/// What a kernel that is not chosen writes is not scanned, so earlier scans no longer describe it.
void pass_over_launch(Session& session, const Caller& caller) {
  session.follower().forget_collectives();
  if (!caller.op) {
    session.follower().on_unseen_write();
    return;
  }
  caller.op->has_unchosen_launch() = true;
  if (caller.op->is_one_launch()) {
    session.on_operator_ended(caller.op);
  }
}

void enter_captured_launch(const DriverCall& call, const LaunchCall& launch) {
  Session& session = call.session;
  session.code().add_function_of(launch.function);
  Caller caller = session.frameworks().caller();
  // XLA updates its graphs by capturing them again, so they are left as they are.
  if (caller.hlo != nullptr ||
      (!session.watch().follows_operators() && !session.frameworks().reads_arguments(caller))) {
    note_captured_node(call, launch.stream, std::move(caller));
    return;
  }
  const RelaxedCapture relaxed;
  const std::shared_ptr<GpuStream> stream =
      session.streams().find_captured(launch.stream, call.data.context);
  const LoadedFunction* function = session.code().resolve(launch.function, *stream->context);
  add_arguments(session, launch, *function, caller);
  note_captured_node(call, launch.stream, caller);
  if (!session.watch().follows_operators()) {
    return;
  }
  const KernelIdentity identity = session.code().identify(launch.function);
  if (identity.matches) {
    prepare_context(session, *stream->context);
    follow_launch(call, stream, launch,
                  {.call = {.handle = launch.function,
                            .identity = identity,
                            .function = function,
                            .shape = launch.shape},
                   .caller = std::move(caller),
                   .context = stream->context},
                  true);
  } else {
    pass_over_launch(session, caller);
  }
}

[[gnu::noinline]] void enter_launch(const DriverCall& call, const LaunchCall& launch,
                                    std::optional<Caller> caller) {
  Session& session = call.session;
  // During stream capture, a launch only adds a node to a graph, or fails.
  if (session.may_be_capturing() && is_being_captured(launch.stream)) {
    enter_captured_launch(call, launch);
    return;
  }
  std::shared_ptr<GpuStream> stream;
  LaunchedKernel kernel;
  try {
    stream = session.streams().find(launch.stream, call.data.context);
    kernel = session.code().launch(launch.function, *stream->context);
  } catch (const DriverError& error) {
    if (is_bad_argument(error)) {
      return;
    }
    throw;
  }
  Submission submission{.call = {.handle = launch.function,
                                 .identity = kernel.identity,
                                 .shape = launch.shape,
                                 .has_preferred_cluster = launch.has_preferred_cluster},
                        .is_new = kernel.is_new};
  count_submission(session, *stream, submission, std::move(caller));
  if (submission.is_chosen) {
    submission.call.function = kernel.function
                                   ? kernel.function
                                   : session.code().resolve(launch.function, *stream->context);
    add_arguments(session, launch, *submission.call.function, submission.caller);
  }
  if (session.watch().follows_operators() && submission.is_chosen) {
    follow_launch(call, stream, launch, submission, false);
  } else if (session.watch().follows_operators()) {
    pass_over_launch(session, session.frameworks().caller());
  }
  if (session.watch().is_post_mortem()) {
    call.marked = &session.marks().before_launch(stream, std::move(submission), &launch);
    return;
  }
  const LaunchOrder order = place_in_order(session, *stream, launch, submission.sequence);
  if (submission.is_chosen) {
    launch.copy_parameters(submission.call.function->layout, submission.call.parameter_bytes);
    launch_recorded(call, stream, submission, order);
  } else {
    take_turn(call, stream->handle);
  }
}

/// Whether the launch may take the fast path, which most launches of a long run do.
inline bool may_join_open_batch(Session& session, const LaunchCall& launch) {
  return session.watch().chooses_by_name_alone() && !session.watch().follows_operators() &&
         !(session.may_be_capturing() && is_being_captured(launch.stream));
}

template <typename Arguments>
[[gnu::hot]] void on_launch(const DriverCall& call) {
  LaunchCall launch =
      call.is_entering() ? decode_launch(call.arguments<Arguments>()) : LaunchCall();
  if (launch.function == nullptr) {
    return;
  }
  Session& session = call.session;
  launch.stream = call.stream(launch.stream);
  std::optional<Caller> caller;
  if (const LoadedFunction* function = session.code().familiar(launch.function);
      function != nullptr && may_join_open_batch(session, launch)) {
    caller = session.frameworks().caller();
    add_arguments(session, launch, *function, *caller);
    call.marked = session.marks().join_open_batch(launch, call.data.context, *function, *caller,
                                                  session.counter());
  }
  if (call.marked == nullptr) {
    enter_launch(call, launch, std::move(caller));
  }
}

/// Memory that a graph allocates and does not free belongs to the program from that launch on.
void note_graph_memory(Session& session, const Graph& graph, std::uint64_t sequence) {
  const auto held = graph.foreign_frees.empty() ? decltype(session.hold_off_reading())()
                                                : session.hold_off_reading();
  for (const DeviceAddress address : graph.foreign_frees) {
    session.memory().remove(address, 1);
  }
  for (Allocation allocation : graph.lasting_allocations) {
    allocation.first_launch = sequence;
    session.memory().add({allocation});
  }
}

void enter_graph_launch(const DriverCall& call) {
  Session& session = call.session;
  const auto& arguments = call.arguments<cuGraphLaunch_params>();
  CUstream handle = call.stream(arguments.hStream);
  if (arguments.hGraph == nullptr || is_being_captured(handle)) {
    return;
  }
  const std::shared_ptr<GpuStream> stream = session.streams().find(handle, call.data.context);
  const std::shared_ptr<const Graph> graph = session.graphs().find(arguments.hGraph);
  Submission submission{.graph = graph};
  count_submission(session, *stream, submission);
  session.follower().on_graph_launch(*graph, submission.sequence);
  const Watch& watch = session.watch();
  const bool needs_recording =
      submission.is_chosen &&
      (!watch.is_post_mortem() ||
       (watch.triggers.fault && graph->lasting_allocations.empty() &&
        graph->foreign_frees.empty() && session.describer().has_freed_pointer(*graph)));
  if (needs_recording && run_graph_by_nodes(call, stream, submission)) {
    return;
  }
  if (watch.is_post_mortem()) {
    call.marked = &session.marks().before_launch(stream, submission, nullptr);
  } else {
    take_turn(call, handle);
  }
  if (!graph->lasting_allocations.empty() || !graph->foreign_frees.empty()) {
    call.on_return = [&session, graph, sequence = submission.sequence,
                      first = std::move(call.on_return)](CUresult result) {
      if (result == CUDA_SUCCESS) {
        note_graph_memory(session, *graph, sequence);
      }
      if (first) {
        first(result);
      }
    };
  }
}

void on_graph_launch(const DriverCall& call) {
  if (call.is_entering()) {
    enter_graph_launch(call);
  }
}

void on_unsupported_launch(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.note_omission(
        fmt::format("the kernels that {} ran were not recorded", call.data.functionName));
  }
}

template <bool is_on>
void on_profiler(const DriverCall& call) {
  call.session.counter().set_profiling(is_on);
}

}  // namespace

void prepare_context(Session& session, GpuContext& context) {
  if (!session.note_launch_in(context)) {
    return;
  }
  if (session.watch().scans || !session.watch().is_post_mortem()) {
    session.live().prepare(context);
  }
  session.follower().prepare(context);
}

void take_turn(const DriverCall& call, std::optional<CUstream> stream) {
  Session& session = call.session;
  if (session.watch().is_post_mortem() || session.has_stopped()) {
    return;
  }
  LiveRecorder& live = session.live();
  if (!live.try_to_begin_other_work()) {
    const bool is_known = stream && call.data.context != nullptr;
    live.begin_other_work(is_known ? session.streams().find(*stream, call.data.context).get()
                                   : nullptr);
  }
  call.on_return = [&live](CUresult /*result*/) { live.end_other_work(); };
}

std::vector<HookRow> launch_hooks() {
  return {
      PTXSTEP_HOOK(cuLaunchKernel, on_launch),
      PTXSTEP_HOOK(cuLaunchKernelEx, on_launch),
      PTXSTEP_HOOK(cuLaunchCooperativeKernel, on_launch),
      {"cuGraphLaunch", on_graph_launch},
      {"cuLaunch", on_unsupported_launch},
      {"cuLaunchGrid", on_unsupported_launch},
      {"cuLaunchGridAsync", on_unsupported_launch},
      {"cuLaunchCooperativeKernelMultiDevice", on_unsupported_launch},
      {"cuProfilerStart", on_profiler<true>},
      {"cuProfilerStop", on_profiler<false>},
  };
}

}  // namespace ptxstep
