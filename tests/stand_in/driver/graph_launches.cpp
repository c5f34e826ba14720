// Executable graphs. Their nodes run one at a time, in the order in which they were added, which
// suits every edge since a node's dependencies are older than it.

#include <algorithm>

#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/graphs.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

struct ExecutableNode {
  CUgraphNode origin = nullptr;
  Work work;
  bool is_enabled = true;
};

struct ExecutableGraph {
  std::vector<ExecutableNode> nodes;
  Milestones last_launch;
};

using ExecutableGraphs = Handles<CUgraphExec, ExecutableGraph>;

ExecutableNode& executable_node(CUgraphExec graph, CUgraphNode origin) {
  std::vector<ExecutableNode>& nodes = the<ExecutableGraphs>().at(graph)->nodes;
  const auto found = std::ranges::find(nodes, origin, &ExecutableNode::origin);
  require(found != nodes.end());
  return *found;
}

}  // namespace

DRIVER_FUNCTION(cuGraphInstantiateWithFlags, 3) {
  working_context();
  const auto graph = the<Graphs>().at(call.hGraph);
  const auto executable = std::make_shared<ExecutableGraph>();
  for (CUgraphNode node : graph->nodes) {
    executable->nodes.push_back({node, the<Nodes>().at(node)->work});
  }
  *call.phGraphExec = the<ExecutableGraphs>().add(executable);
}

DRIVER_FUNCTION(cuGraphExecDestroy, 1) { the<ExecutableGraphs>().remove(call.hGraphExec); }

DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams, 3) {
  auto* const kernel = std::get_if<KernelWork>(&executable_node(call.hGraphExec, call.hNode).work);
  require(kernel != nullptr);
  KernelWork changed = kernel_work(*call.nodeParams);
  changed.cluster = kernel->cluster;
  changed.is_cooperative = kernel->is_cooperative;
  *kernel = std::move(changed);
}

DRIVER_FUNCTION(cuGraphNodeSetEnabled, 3) {
  ExecutableNode& node = executable_node(call.hGraphExec, call.hNode);
  require(std::holds_alternative<KernelWork>(node.work) ||
          std::holds_alternative<CopyWork>(node.work) ||
          std::holds_alternative<CUDA_MEMSET_NODE_PARAMS>(node.work));
  node.is_enabled = call.isEnabled != 0;
}

DRIVER_FUNCTION(cuGraphNodeGetEnabled, 3) {
  *call.isEnabled = executable_node(call.hGraphExec, call.hNode).is_enabled ? 1 : 0;
}

STREAM_FUNCTION(cuGraphUpload, 2) {
  the<ExecutableGraphs>().at(call.hGraph);
  refuse_if_capturing(*stream_named(call.hStream));
  submit(call.hStream, NoWork{});
}

STREAM_FUNCTION(cuGraphLaunch, 2) {
  const auto stream = stream_named(call.hStream);
  const auto graph = the<ExecutableGraphs>().at(call.hGraph);
  refuse_if_capturing(*stream);
  refuse_if_tied_to_capture(*stream);
  stream->wait_for_room();
  std::vector<Work> work;
  for (const ExecutableNode& node : graph->nodes) {
    if (node.is_enabled) {
      work.push_back(node.work);
    }
  }
  graph->last_launch = {stream->enqueue(std::move(work), graph->last_launch)};
}

}  // namespace ptxstep::stand_in
