#include "capture/guest/graph_reader.hpp"

#include <algorithm>
#include <set>

#include "capture/guest/copy_layout.hpp"

namespace ptxstep {
namespace {

/// The nodes of one graph, in the order in which they were added.
struct Topology {
  std::vector<CUgraphNode> nodes;
  std::vector<std::vector<std::size_t>> dependencies;
  std::vector<std::vector<std::size_t>> dependents;

  explicit Topology(CUgraph graph) {
    std::size_t count = 0;
    driver().cuGraphGetNodes(graph, nullptr, &count);
    nodes.resize(count);
    if (count != 0) {
      driver().cuGraphGetNodes(graph, nodes.data(), &count);
    }
    dependencies.resize(count);
    dependents.resize(count);
    std::map<CUgraphNode, std::size_t> places;
    for (CUgraphNode node : nodes) {
      places.emplace(node, places.size());
    }
    for (std::size_t place = 0; place < nodes.size(); ++place) {
      driver().cuGraphNodeGetDependencies_v2(nodes[place], nullptr, nullptr, &count);
      std::vector<CUgraphNode> before(count);
      std::vector<CUgraphEdgeData> kinds(count);
      if (count != 0) {
        driver().cuGraphNodeGetDependencies_v2(nodes[place], before.data(), kinds.data(), &count);
      }
      for (CUgraphNode node : before) {
        dependencies[place].push_back(places.at(node));
        dependents[places.at(node)].push_back(place);
      }
    }
  }

  /// Returns a topological order. Among ready nodes, the one that was added first goes first.
  std::vector<std::size_t> running_order() const {
    std::vector<std::size_t> awaited;
    std::set<std::size_t> ready;
    for (std::size_t place = 0; place < nodes.size(); ++place) {
      if (awaited.emplace_back(dependencies[place].size()) == 0) {
        ready.insert(place);
      }
    }
    std::vector<std::size_t> order;
    while (!ready.empty()) {
      order.push_back(ready.extract(ready.begin()).value());
      for (const std::size_t dependent : dependents[order.back()]) {
        if (--awaited[dependent] == 0) {
          ready.insert(dependent);
        }
      }
    }
    return order;
  }

  /// cuGraphExecUpdate pairs the leaf nodes of two graphs in the order in which they were added,
  /// and the rest by the order of each node's dependencies.
  std::vector<std::size_t> pairing_order() const {
    std::vector<std::size_t> order;
    std::vector<bool> is_listed(nodes.size());
    for (std::size_t place = 0; place < nodes.size(); ++place) {
      if (dependents[place].empty()) {
        order.push_back(place);
      }
    }
    for (std::size_t next = 0; next < order.size(); ++next) {
      for (const std::size_t dependency : dependencies[order[next]]) {
        if (!is_listed[dependency]) {
          is_listed[dependency] = true;
          order.push_back(dependency);
        }
      }
    }
    return order;
  }
};

CUgraphNodeType type_of_node(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  driver().cuGraphNodeGetType(node, &type);
  return type;
}

template <typename Value, typename Getter>
Value get_from_node(const GraphNode& node, const Getter& get) {
  Value value{};
  get(node.handle, &value);
  return value;
}

}  // namespace

bool GraphReader::is_reachable(DeviceAddress address) const {
  const auto allocates_it = [&](const GraphNode& node) {
    const auto* made = std::get_if<AllocateMemory>(&node.action);
    return made != nullptr && made->allocation.holds(address);
  };
  return memory_.find(address) || std::ranges::any_of(graph_.nodes, allocates_it);
}

void GraphReader::note_pointers(GraphNode& node, ByteSpan bytes,
                                const std::vector<Parameter>& layout) const {
  node.targets = memory_.targets_of(bytes);
  node.watched.clear();
  // Large structs have unused entries, whose stale pointers would give false reports.
  constexpr std::uint32_t largest_watched_parameter = 128;
  for (const Parameter& parameter : layout) {
    const std::size_t end =
        parameter.size <= largest_watched_parameter ? parameter.offset + parameter.size : 0;
    for (std::size_t at = align_up(parameter.offset, 8); at + 8 <= end; at += 8) {
      const auto target = memory_.find({load<std::uint64_t>(bytes, at)});
      // A graph's own allocations come and go with its launches.
      if (target && target->source != MemorySource::Graph) {
        node.watched[at] = *target;
      }
    }
  }
}

void GraphReader::set(GraphNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters) {
  // A change cannot move a node to another context.
  set_kernel(node, parameters, graph_.context ? graph_.context->handle : current_);
}

void GraphReader::set_kernel(GraphNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters,
                             CUcontext owner) {
  const GpuContext& context = streams_.context_of(owner);
  // A node's attributes outlast a change of its parameters.
  KernelCall call = node.kernel() ? *node.kernel() : KernelCall{};
  LaunchCall given{
      .shape = call.shape, .parameters = parameters.kernelParams, .extra = parameters.extra};
  given.set_configuration(parameters);
  call.handle = parameters.func ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern);
  call.identity = code_.identify(call.handle);
  call.function = code_.resolve(call.handle, context);
  call.shape = given.shape;
  given.copy_parameters(call.function->layout, call.parameter_bytes);
  note_pointers(node, call.parameter_bytes, call.function->parameters());
  node.matches = call.identity.matches;

  if (call.is_device_updatable || call.function->uses_graph_calls) {
    graph_.obstacle = "its kernels can be changed or started from the GPU";
  }
  if (graph_.context != nullptr && graph_.context != &context) {
    graph_.obstacle = "it runs in several contexts";
  }
  graph_.context = &context;
  node.action = std::move(call);
}

void GraphReader::set_transfer(GraphNode& node, const char* kernel,
                               const TransferParameters& parameters) {
  node.transfer = {kernel, parameters};
  node.matches = code_.identify(std::string(kernel)).matches;
  // A memset's value is not a pointer.
  std::vector<Parameter> pointers{{.offset = offsetof(TransferParameters, to), .size = 8}};
  if (std::string_view(kernel) == graph_copy_kernel) {
    pointers.push_back({.offset = offsetof(TransferParameters, from), .size = 8});
  }
  note_pointers(node, parameters.bytes(), pointers);
}

void GraphReader::set(GraphNode& node, const CUDA_MEMCPY3D& copy) {
  node.action = copy;
  node.transfer.reset();
  const auto layout = CopyLayout::of(copy);
  if (layout && is_reachable(layout->to.start) && is_reachable(layout->from.start)) {
    const auto& [to, from, width, rows, planes] = *layout;
    set_transfer(node, graph_copy_kernel,
                 {to.start.value, to.pitch, from.start.value, from.pitch, width, rows, planes,
                  to.height, from.height});
  }
}

void GraphReader::set(GraphNode& node, const CUDA_MEMSET_NODE_PARAMS& fill) {
  node.action = fill;
  node.transfer.reset();
  if (is_reachable({fill.dst})) {
    set_transfer(node, graph_set_kernel,
                 {fill.dst, fill.pitch, fill.value, fill.elementSize, fill.width * fill.elementSize,
                  fill.height});
  }
}

void GraphReader::set(GraphNode& node, const CUDA_BATCH_MEM_OP_NODE_PARAMS& batch) {
  const MemoryOperations operations(batch.paramArray, batch.paramArray + batch.count);
  node.action = operations;
  node.transfer.reset();
  const std::vector<Transfer> writes = transfers_of(operations);
  if (operations.size() == 1 && writes.size() == 1 && is_reachable(writes[0].to)) {
    const std::uint64_t size = writes[0].size;
    const auto& write = operations[0].writeValue;
    set_transfer(node, graph_set_kernel,
                 {writes[0].to.value, 0, size == 8 ? write.value64 : write.value, size, size});
  }
}

void GraphReader::set(GraphNode& node, const CUgraphNodeParams& parameters) {
  if (parameters.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    auto [func, x, y, z, i, j, k, shared, values, extra, kern, ctx] = parameters.kernel;
    set(node, CUDA_KERNEL_NODE_PARAMS{func, x, y, z, i, j, k, shared, values, extra, kern, ctx});
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    set(node, parameters.memcpy.copyParams);
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    const auto& fill = parameters.memset;
    set(node, CUDA_MEMSET_NODE_PARAMS{fill.dst, fill.pitch, fill.value, fill.elementSize,
                                      fill.width, fill.height});
  } else {
    throw UnsupportedError(
        "cuGraphExecNodeSetParams changed a node that is not a kernel or a copy");
  }
}

void GraphReader::read_kernel(GraphNode& node) {
  const auto parameters =
      get_from_node<CUDA_KERNEL_NODE_PARAMS>(node, driver().cuGraphKernelNodeGetParams);
  if (is_guest_kernel_(parameters.func)) {
    return;
  }
  LaunchCall attributes;
  KernelCall call;
  for (const auto id :
       {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        preferred_cluster_attribute, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE}) {
    CUlaunchAttribute attribute{.id = id};
    if (driver().cuGraphKernelNodeGetAttribute.attempt(node.handle, id, &attribute.value) !=
        CUDA_SUCCESS) {
      continue;
    }
    attributes.add_attributes({&attribute, 1});
    if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) {
      call.is_device_updatable = attribute.value.deviceUpdatableKernelNode.deviceUpdatable != 0;
    }
  }
  call.shape = attributes.shape;
  call.has_preferred_cluster = attributes.has_preferred_cluster;
  node.action = std::move(call);
  set_kernel(node, parameters, parameters.ctx ? parameters.ctx : current_);
}

void GraphReader::read_action(GraphNode& node, CUgraphNodeType type) {
  const Driver& cuda = driver();
  switch (type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_GRAPH:
      break;
    case CU_GRAPH_NODE_TYPE_KERNEL:
      read_kernel(node);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      set(node, get_from_node<CUDA_MEMCPY3D>(node, cuda.cuGraphMemcpyNodeGetParams));
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      set(node, get_from_node<CUDA_MEMSET_NODE_PARAMS>(node, cuda.cuGraphMemsetNodeGetParams));
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      set(node, get_from_node<CUDA_HOST_NODE_PARAMS>(node, cuda.cuGraphHostNodeGetParams));
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      set(node,
          get_from_node<CUDA_BATCH_MEM_OP_NODE_PARAMS>(node, cuda.cuGraphBatchMemOpNodeGetParams));
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      node.action = RecordEvent{get_from_node<CUevent>(node, cuda.cuGraphEventRecordNodeGetEvent)};
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      node.action = WaitForEvent{get_from_node<CUevent>(node, cuda.cuGraphEventWaitNodeGetEvent)};
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      const auto made =
          get_from_node<CUDA_MEM_ALLOC_NODE_PARAMS>(node, cuda.cuGraphMemAllocNodeGetParams);
      node.action = AllocateMemory{{.address = {made.dptr},
                                    .size = made.bytesize,
                                    .source = MemorySource::Graph,
                                    .device = made.poolProps.location.id}};
      break;
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      node.action =
          FreeMemory{{get_from_node<CUdeviceptr>(node, cuda.cuGraphMemFreeNodeGetParams)}};
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      throw UnsupportedError(
          "it has a conditional node, and only the GPU knows which path that takes");
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      throw UnsupportedError("it has a node for another API's semaphores");
    default:
      throw UnsupportedError("it has a node of type {}, which this ptxstep does not know",
                             static_cast<int>(type));
  }
}

std::vector<std::size_t> GraphReader::read_nodes(CUgraph source,
                                                 const std::vector<std::size_t>& after,
                                                 bool is_child) {
  const Topology topology(source);
  std::vector<std::size_t> pairings(topology.nodes.size());
  for (const std::size_t place : topology.pairing_order()) {
    pairings[place] = next_pairing_++;
  }
  std::vector<std::size_t> listed_at(topology.nodes.size());
  std::vector<std::size_t> last;
  for (const std::size_t place : topology.running_order()) {
    GraphNode node{
        .handle = topology.nodes[place], .pairing = pairings[place], .is_in_child_graph = is_child};
    for (const std::size_t dependency : topology.dependencies[place]) {
      node.dependencies.push_back(listed_at[dependency]);
    }
    node.dependencies = node.dependencies.empty() ? after : node.dependencies;
    const CUgraphNodeType type = type_of_node(node.handle);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      // A child graph node is listed after the child's nodes, and stands for their completion.
      const auto ends =
          read_nodes(get_from_node<CUgraph>(node, driver().cuGraphChildGraphNodeGetGraph),
                     node.dependencies, true);
      node.dependencies = ends.empty() ? node.dependencies : ends;
    }
    try {
      read_action(node, type);
    } catch (const Error& error) {
      node.action = std::monostate{};
      graph_.obstacle = error.what();
      graph_.is_unknown = true;
    }
    listed_at[place] = graph_.nodes.size();
    if (topology.dependents[place].empty()) {
      last.push_back(graph_.nodes.size());
    }
    graph_.nodes.push_back(std::move(node));
  }
  return last;
}

void GraphReader::read(CUgraph source, IsGuestKernel is_guest_kernel) {
  is_guest_kernel_ = std::move(is_guest_kernel);
  read_nodes(source, {}, false);
}

}  // namespace ptxstep
