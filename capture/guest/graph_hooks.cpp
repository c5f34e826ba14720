#include "capture/frameworks/xla/operations.hpp"
#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

/// Every function that makes an executable graph starts with the same two arguments.
void on_graph_made(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuGraphInstantiateWithFlags_params>();
    call.session.graphs().add(*arguments.phGraphExec, arguments.hGraph, call.data.context);
  }
}

/// XLA builds its graphs node by node. All such functions start with the same two arguments.
void on_node_added(const DriverCall& call) {
  if (call.has_succeeded() && HloOperation::current() != nullptr) {
    const auto& arguments = call.arguments<cuGraphAddEmptyNode_params>();
    call.session.graphs().captured_nodes().add(*arguments.phGraphNode, arguments.hGraph,
                                               call.session.frameworks().caller());
  }
}

void on_graph_update(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuGraphExecUpdate_v2_params>();
    call.session.graphs().update(arguments.hGraphExec, arguments.hGraph, call.data.context);
  }
}

template <typename Arguments, typename Edit>
void change_node(const DriverCall& call, const Edit& edit) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.graphs().change(
        arguments.hGraphExec, arguments.hNode, call.data.context,
        [&](GraphReader& reader, GraphNode& node) { edit(reader, node, arguments); });
  }
}

template <typename Arguments, auto parameters>
void on_node_change(const DriverCall& call) {
  change_node<Arguments>(call, [](GraphReader& reader, GraphNode& node, const Arguments& given) {
    reader.set(node, *(given.*parameters));
    // Only XLA's operations find their tensors in the new arguments.
    node.set_caller(node.is_from_xla() ? node.caller : std::nullopt);
  });
}

template <typename Arguments>
void on_node_enabled(const DriverCall& call) {
  change_node<Arguments>(call, [](GraphReader&, GraphNode& node, const Arguments& given) {
    node.is_enabled = given.isEnabled != 0;
  });
}

/// The functions for the two kinds of event node have the same arguments.
template <typename Action>
void on_event_change(const DriverCall& call) {
  using Arguments = cuGraphExecEventRecordNodeSetEvent_params;
  change_node<Arguments>(call, [](GraphReader&, GraphNode& node, const Arguments& given) {
    node.action = Action{given.event};
  });
}

template <typename Arguments>
void on_child_graph_change(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.graphs().update_child(arguments.hGraphExec, arguments.hNode, arguments.childGraph,
                                       call.data.context);
  }
}

void on_executable_destroyed(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.graphs().remove(call.arguments<cuGraphExecDestroy_params>().hGraphExec);
  }
}

void on_graph_destroyed(const DriverCall& call) {
  if (!call.is_entering()) {
    return;
  }
  call.session.graphs().captured_nodes().remove_graph(
      call.arguments<cuGraphDestroy_params>().hGraph);
  CUgraph spare = nullptr;
  if (call.session.watch().is_post_mortem() || !Subscription::can_change_arguments() ||
      driver().cuGraphCreate.attempt(&spare, 0) != CUDA_SUCCESS) {
    return;
  }
  if (CUgraph& graph = call.changeable_arguments<cuGraphDestroy_params>().hGraph;
      call.session.graphs().keep_alive(graph)) {
    graph = spare;
  } else {
    driver().cuGraphDestroy.attempt(spare);
  }
}

/// An invalidated stream capture ends with an error, so the call's result is ignored.
void on_end_stream_capture(const DriverCall& call) {
  CUstream stream = call.stream(call.arguments<cuStreamEndCapture_params>().hStream);
  if (call.is_entering() && is_being_captured(stream)) {
    call.on_return = [&session = call.session, stream](CUresult /*result*/) {
      if (!is_being_captured(stream)) {
        session.streams().count_captures(-1);
        session.follower().on_unseen_write();
      }
    };
  }
}

}  // namespace

void on_unknown_graph_change(const DriverCall& call) {
  // All such functions take the executable graph first.
  if (call.has_succeeded()) {
    call.session.graphs().lose_track(call.arguments<cuGraphExecDestroy_params>().hGraphExec,
                                     fmt::format("{} changed it", call.data.functionName));
  }
}

void note_captured_node(const DriverCall& call, CUstream stream, Caller caller) {
  Session& session = call.session;
  process_pools().keep_current_blocks();
  call.on_return = [&session, stream, caller = std::move(caller)](CUresult result) {
    if (result == CUDA_SUCCESS) {
      session.graphs().captured_nodes().add_last_node_of(stream, caller);
    }
  };
}

void on_begin_stream_capture(const DriverCall& call) {
  if (!call.has_succeeded()) {
    call.session.streams().count_captures(call.is_entering() ? 1 : -1);
    call.session.follower().on_unseen_write();
  }
}

std::vector<HookRow> graph_hooks() {
  return {
      {"cuGraphInstantiate", on_graph_made},
      {"cuGraphInstantiate_v2", on_graph_made},
      {"cuGraphInstantiateWithFlags", on_graph_made},
      {"cuGraphInstantiateWithParams", on_graph_made},
      {"cuGraphAddKernelNode_v2", on_node_added},
      {"cuGraphAddMemcpyNode", on_node_added},
      {"cuGraphAddMemsetNode", on_node_added},
      {"cuGraphAddChildGraphNode", on_node_added},
      {"cuGraphAddNode", on_node_added},
      {"cuGraphAddNode_v2", on_node_added},
      {"cuGraphExecUpdate", on_graph_update},
      {"cuGraphExecUpdate_v2", on_graph_update},
      PTXSTEP_HOOK_ON(cuGraphExecKernelNodeSetParams_v2, on_node_change, nodeParams),
      PTXSTEP_HOOK_ON(cuGraphExecMemcpyNodeSetParams, on_node_change, copyParams),
      PTXSTEP_HOOK_ON(cuGraphExecMemsetNodeSetParams, on_node_change, memsetParams),
      PTXSTEP_HOOK_ON(cuGraphExecHostNodeSetParams, on_node_change, nodeParams),
      PTXSTEP_HOOK_ON(cuGraphExecBatchMemOpNodeSetParams, on_node_change, nodeParams),
      PTXSTEP_HOOK_ON(cuGraphExecNodeSetParams, on_node_change, nodeParams),
      PTXSTEP_HOOK(cuGraphExecChildGraphNodeSetParams, on_child_graph_change),
      {"cuGraphExecEventRecordNodeSetEvent", on_event_change<RecordEvent>},
      {"cuGraphExecEventWaitNodeSetEvent", on_event_change<WaitForEvent>},
      PTXSTEP_HOOK(cuGraphNodeSetEnabled, on_node_enabled),
      {"cuGraphExecDestroy", on_executable_destroyed, true},
      {"cuGraphDestroy", on_graph_destroyed},
      {"cuStreamEndCapture", on_end_stream_capture},
      {"cuStreamEndCaptureToCig", on_end_stream_capture},
  };
}

}  // namespace ptxstep
