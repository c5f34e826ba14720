// Building graphs, and reading them.

#include "tests/stand_in/driver/graphs.hpp"

#include <algorithm>

#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/modules.hpp"

namespace ptxstep::stand_in {
namespace {

template <typename Call>
void add_node_for(const Call& call, Work work) {
  *call.phGraphNode =
      add_node(call.hGraph, {call.dependencies, call.numDependencies}, std::move(work));
}

template <typename Kind>
Kind& work_in(CUgraphNode node) {
  auto* const work = std::get_if<Kind>(&the<Nodes>().at(node)->work);
  require(work != nullptr);
  return *work;
}

template <typename T>
void list_out(const std::vector<T>& items, T* array, std::size_t room) {
  if (array != nullptr) {
    std::fill_n(array, room, T{});
    std::copy_n(items.begin(), std::min(room, items.size()), array);
  }
}

/// With no array, the caller asks only how many there are.
template <typename T>
void count_out(std::size_t total, const T* array, std::size_t& count) {
  count = array != nullptr ? std::min(count, total) : total;
}

}  // namespace

CUgraph create_graph() { return the<Graphs>().add(std::make_shared<Graph>()); }

CUgraphNode add_node(CUgraph graph, std::span<const CUgraphNode> dependencies, Work work) {
  for (CUgraphNode dependency : dependencies) {
    require(the<Nodes>().at(dependency)->graph == graph);
  }
  return the<Graphs>().at(graph)->nodes.emplace_back(the<Nodes>().add(std::make_shared<Node>(
      Node{graph, std::move(work), {dependencies.begin(), dependencies.end()}})));
}

DRIVER_FUNCTION(cuGraphCreate, 2) { *call.phGraph = create_graph(); }

DRIVER_FUNCTION(cuGraphDestroy, 1) {
  const auto graph = the<Graphs>().at(call.hGraph);
  for (CUgraphNode node : graph->nodes) {
    the<Nodes>().remove(node);
  }
  the<Graphs>().remove(call.hGraph);
}

DRIVER_FUNCTION(cuGraphAddEmptyNode, 4) { add_node_for(call, NoWork{}); }
DRIVER_FUNCTION(cuGraphAddKernelNode, 5) { add_node_for(call, kernel_work(*call.nodeParams)); }
DRIVER_FUNCTION(cuGraphAddMemcpyNode, 6) { add_node_for(call, copy_work(*call.copyParams)); }
DRIVER_FUNCTION(cuGraphAddMemsetNode, 6) { add_node_for(call, fill_work(*call.memsetParams)); }
DRIVER_FUNCTION(cuGraphAddHostNode, 5) { add_node_for(call, *call.nodeParams); }

DRIVER_FUNCTION(cuGraphAddBatchMemOpNode, 5) {
  add_node_for(call, memory_operations({call.nodeParams->paramArray, call.nodeParams->count}));
}

DRIVER_FUNCTION(cuGraphNodeGetType, 2) {
  // In the order of Work's alternatives.
  constexpr std::array types{CU_GRAPH_NODE_TYPE_EMPTY,  CU_GRAPH_NODE_TYPE_KERNEL,
                             CU_GRAPH_NODE_TYPE_MEMCPY, CU_GRAPH_NODE_TYPE_MEMSET,
                             CU_GRAPH_NODE_TYPE_HOST,   CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
  *call.type = types.at(the<Nodes>().at(call.hNode)->work.index());
}

DRIVER_FUNCTION(cuGraphKernelNodeGetParams, 2) {
  auto& kernel = work_in<KernelWork>(call.hNode);
  std::vector<void*>& pointers = the<Nodes>().at(call.hNode)->argument_pointers;
  pointers.clear();
  for (const ptx::ParameterInfo& parameter : kernel.function->info.parameters) {
    pointers.push_back(&kernel.parameters[parameter.offset]);
  }
  *call.nodeParams = {.func = reinterpret_cast<CUfunction>(kernel.function.get()),
                      .gridDimX = kernel.grid.x,
                      .gridDimY = kernel.grid.y,
                      .gridDimZ = kernel.grid.z,
                      .blockDimX = kernel.block.x,
                      .blockDimY = kernel.block.y,
                      .blockDimZ = kernel.block.z,
                      .sharedMemBytes = kernel.shared_bytes,
                      .kernelParams = pointers.data()};
}

DRIVER_FUNCTION(cuGraphKernelNodeGetAttribute, 3) {
  const auto& kernel = work_in<KernelWork>(call.hNode);
  *call.value_out = {};
  if (call.attr == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
    call.value_out->cooperative = kernel.is_cooperative ? 1 : 0;
  } else if (call.attr == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && kernel.cluster) {
    call.value_out->clusterDim = {kernel.cluster->x, kernel.cluster->y, kernel.cluster->z};
  }
}

DRIVER_FUNCTION(cuGraphMemcpyNodeGetParams, 2) {
  *call.nodeParams = work_in<CopyWork>(call.hNode).layout;
}

DRIVER_FUNCTION(cuGraphMemsetNodeGetParams, 2) {
  *call.nodeParams = work_in<CUDA_MEMSET_NODE_PARAMS>(call.hNode);
}

DRIVER_FUNCTION(cuGraphHostNodeGetParams, 2) {
  *call.nodeParams = work_in<CUDA_HOST_NODE_PARAMS>(call.hNode);
}

DRIVER_FUNCTION(cuGraphBatchMemOpNodeGetParams, 2) {
  auto& operations = work_in<MemoryOperations>(call.hNode).operations;
  *call.nodeParams_out = {.ctx = primary_context_handle(),
                          .count = static_cast<unsigned>(operations.size()),
                          .paramArray = operations.data()};
}

DRIVER_FUNCTION(cuGraphGetNodes, 3) {
  const auto graph = the<Graphs>().at(call.hGraph);
  list_out(graph->nodes, call.nodes, *call.numNodes);
  count_out(graph->nodes.size(), call.nodes, *call.numNodes);
}

DRIVER_FUNCTION(cuGraphNodeGetDependencies_v2, 4) {
  const auto node = the<Nodes>().at(call.hNode);
  list_out(node->dependencies, call.dependencies, *call.numDependencies);
  list_out({}, call.edgeData, *call.numDependencies);
  count_out(node->dependencies.size(), call.dependencies, *call.numDependencies);
}

DRIVER_FUNCTION(cuGraphGetEdges_v2, 5) {
  const auto graph = the<Graphs>().at(call.hGraph);
  std::vector<CUgraphNode> from;
  std::vector<CUgraphNode> to;
  for (CUgraphNode node : graph->nodes) {
    std::ranges::copy(the<Nodes>().at(node)->dependencies, std::back_inserter(from));
    to.resize(from.size(), node);
  }
  list_out(from, call.from, *call.numEdges);
  list_out(to, call.to, *call.numEdges);
  list_out({}, call.edgeData, *call.numEdges);
  count_out(from.size(), call.from, *call.numEdges);
}

}  // namespace ptxstep::stand_in
