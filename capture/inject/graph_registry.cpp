#include "capture/inject/graph_registry.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "capture/inject/copy_layout.hpp"

namespace ptxstep {
namespace {

/// Each thread writes one byte at a time of planes of rows of `width` bytes. `fetch` finds its
/// value.
std::string transfer_kernel(std::string_view name, std::string_view fetch) {
  return fmt::format(R"(
.visible .entry {0}(.param .u64 to, .param .u64 to_pitch, .param .u64 from, .param .u64 from_pitch,
                    .param .u64 width, .param .u64 rows, .param .u64 planes,
                    .param .u64 to_height, .param .u64 from_height)
{{
  .reg .pred %done;
  .reg .b32 %a, %b, %value;
  .reg .b64 %i, %step, %count, %width, %rows, %plane, %row, %column, %x, %y;
  mov.u32 %a, %ctaid.x;
  mov.u32 %b, %tid.x;
  cvt.u64.u32 %i, %b;
  mad.wide.u32 %i, %a, 256, %i;
  mov.u32 %a, %nctaid.x;
  mul.wide.u32 %step, %a, 256;
  ld.param.u64 %width, [width];
  ld.param.u64 %rows, [rows];
  ld.param.u64 %count, [planes];
  mul.lo.u64 %count, %count, %rows;
  mul.lo.u64 %count, %count, %width;
next:
  setp.ge.u64 %done, %i, %count;
  @%done ret;
  div.u64 %row, %i, %width;
  rem.u64 %column, %i, %width;
  div.u64 %plane, %row, %rows;
  rem.u64 %row, %row, %rows;
  ld.param.u64 %x, [from];
  ld.param.u64 %y, [from_pitch];
  {1}
  ld.param.u64 %x, [to_height];
  mad.lo.u64 %row, %plane, %x, %row;
  ld.param.u64 %x, [to];
  ld.param.u64 %y, [to_pitch];
  mad.lo.u64 %x, %row, %y, %x;
  add.u64 %x, %x, %column;
  st.global.u8 [%x], %value;
  add.u64 %i, %i, %step;
  bra next;
}}
)",
                     name, fetch);
}

/// For a set node, `from` is the value and `from_pitch` its size in bytes.
std::string transfer_ptx() {
  return ".version 6.3\n.target sm_50\n.address_size 64\n" +
         transfer_kernel("graph_copy",
                         "{ .reg .b64 %line; ld.param.u64 %line, [from_height]; mad.lo.u64 %line, "
                         "%plane, %line, %row;"
                         "mad.lo.u64 %x, %line, %y, %x; } add.u64 %x, %x, %column; ld.global.u8 "
                         "%value, [%x];") +
         transfer_kernel("graph_set",
                         "rem.u64 %y, %column, %y; cvt.u32.u64 %a, %y; shl.b32 %a, %a, 3; "
                         "cvt.u32.u64 %b, %x; shr.u32 %value, %b, %a;");
}

/// Nodes that are free to go in any order keep the one in which they were added.
std::vector<CUgraphNode> nodes_in_order(CUgraph graph) {
  std::size_t count = 0;
  driver().cuGraphGetNodes(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) {
    driver().cuGraphGetNodes(graph, nodes.data(), &count);
  }
  driver().cuGraphGetEdges_v2(graph, nullptr, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> kinds(count);
  if (count != 0) {
    driver().cuGraphGetEdges_v2(graph, from.data(), to.data(), kinds.data(), &count);
  }
  std::map<CUgraphNode, std::size_t> places;
  for (CUgraphNode node : nodes) {
    places.emplace(node, places.size());
  }
  std::vector<std::size_t> awaited(nodes.size());
  std::vector<std::vector<std::size_t>> dependents(nodes.size());
  for (std::size_t edge = 0; edge < count; ++edge) {
    ++awaited[places.at(to[edge])];
    dependents[places.at(from[edge])].push_back(places.at(to[edge]));
  }
  std::set<std::size_t> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (awaited[i] == 0) {
      ready.insert(i);
    }
  }
  std::vector<CUgraphNode> ordered;
  while (!ready.empty()) {
    const std::size_t next = ready.extract(ready.begin()).value();
    ordered.push_back(nodes[next]);
    for (const std::size_t dependent : dependents[next]) {
      if (--awaited[dependent] == 0) {
        ready.insert(dependent);
      }
    }
  }
  return ordered;
}

LaunchShape shape_from_attributes(CUgraphNode node) {
  LaunchCall call;
  for (const auto id : {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}) {
    CUlaunchAttribute attribute{.id = id};
    if (driver().cuGraphKernelNodeGetAttribute.attempt(node, id, &attribute.value) ==
        CUDA_SUCCESS) {
      call.add_attributes({&attribute, 1});
    }
  }
  return call.shape;
}

}  // namespace

void GraphRegistry::set_launch(Step& step, const LaunchCall& call) const {
  step.launch = services_.plan(call);
  if (contains(*step.launch.name, "nccl")) {
    throw UnsupportedError("it talks to other GPUs");
  }
  step.targets.clear();
  const Bytes& bytes = step.launch.parameter_bytes;
  // Large structs have unused entries, whose stale pointers would be blamed for nothing.
  constexpr std::uint32_t largest_watched_parameter = 128;
  for (const Parameter& parameter : step.launch.code->parameters) {
    const std::size_t end =
        parameter.size <= largest_watched_parameter ? parameter.offset + parameter.size : 0;
    for (std::size_t at = align_up(parameter.offset, 8); at + 8 <= end; at += 8) {
      if (const auto target = services_.find_allocation({load<std::uint64_t>(bytes, at)})) {
        step.targets[at] = *target;
      }
    }
  }
}

void GraphRegistry::set_kernel(Step& step, const CUDA_KERNEL_NODE_PARAMS& parameters) const {
  LaunchCall call{
      .function = parameters.func ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern),
      .shape = step.launch.shape,
      .parameters = parameters.kernelParams,
      .extra = parameters.extra};
  call.set_configuration(parameters);
  set_launch(step, call);
}

void GraphRegistry::set_transfer(Step& step, const char* kernel,
                                 std::array<std::uint64_t, 9> values) {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  CUmodule& module = transfer_modules_[context];
  if (module == nullptr) {
    const std::string ptx = transfer_ptx();
    driver().cuModuleLoadData(&module, ptx.c_str());
    services_.add_image(module, ptx.c_str());
  }
  std::array<void*, values.size()> pointers{};
  std::ranges::transform(values, pointers.begin(), [](std::uint64_t& value) { return &value; });
  const auto blocks = static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(divide_up(values[4] * values[5] * values[6], 256), 1, 4096));
  LaunchCall call{.shape = {.grid = {blocks}, .block = {256}}, .parameters = pointers.data()};
  driver().cuModuleGetFunction(&call.function, module, kernel);
  set_launch(step, call);
  step.launch.only_writes = DeviceAddress{values[0]};
}

void GraphRegistry::set_copy(Step& step, const CUDA_MEMCPY3D& copy) {
  const auto layout = CopyLayout::of(copy);
  if (!layout || !services_.find_allocation(layout->to.start) ||
      !services_.find_allocation(layout->from.start)) {
    throw UnsupportedError("it copies an array, or memory that is not pinned");
  }
  const auto& [to, from, width, rows, planes] = *layout;
  set_transfer(step, "graph_copy",
               {to.start.value, to.pitch, from.start.value, from.pitch, width, rows, planes,
                to.height, from.height});
}

void GraphRegistry::set_fill(Step& step, const CUDA_MEMSET_NODE_PARAMS& fill) {
  set_transfer(step, "graph_set",
               {fill.dst, fill.pitch, fill.value, fill.elementSize, fill.width * fill.elementSize,
                fill.height, 1, 0, 0});
}

void GraphRegistry::read_nodes(CUgraph graph, std::vector<Step>& steps) {
  for (CUgraphNode node : nodes_in_order(graph)) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    driver().cuGraphNodeGetType(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      CUDA_KERNEL_NODE_PARAMS parameters{};
      driver().cuGraphKernelNodeGetParams(node, &parameters);
      set_kernel(
          steps.emplace_back(Step{.node = node, .launch = {.shape = shape_from_attributes(node)}}),
          parameters);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      CUDA_MEMCPY3D parameters{};
      driver().cuGraphMemcpyNodeGetParams(node, &parameters);
      set_copy(steps.emplace_back(Step{node}), parameters);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
      CUDA_MEMSET_NODE_PARAMS parameters{};
      driver().cuGraphMemsetNodeGetParams(node, &parameters);
      set_fill(steps.emplace_back(Step{node}), parameters);
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      CUgraph child = nullptr;
      driver().cuGraphChildGraphNodeGetGraph(node, &child);
      read_nodes(child, steps);
    } else if (type != CU_GRAPH_NODE_TYPE_EMPTY && type != CU_GRAPH_NODE_TYPE_EVENT_RECORD &&
               type != CU_GRAPH_NODE_TYPE_WAIT_EVENT) {
      throw UnsupportedError("it has a host, allocation, semaphore or conditional node");
    }
  }
}

void GraphRegistry::read(CUgraphExec executable, CUgraph graph, bool is_update) {
  Graph fresh;
  try {
    read_nodes(graph, fresh.steps);
  } catch (const Error& error) {
    fresh = {.unsupported = error.what()};
  }
  // Later changes still name the nodes of the graph that it was made from.
  const std::vector<Step>& old = graphs_[executable].steps;
  for (std::size_t i = 0; is_update && i < std::min(old.size(), fresh.steps.size()); ++i) {
    fresh.steps[i].node = old[i].node;
    fresh.steps[i].is_enabled = old[i].is_enabled;
  }
  graphs_[executable] = std::move(fresh);
}

void GraphRegistry::change(CUgraphExec executable, CUgraphNode node,
                           const std::function<void(Step&)>& edit) {
  Graph& graph = graphs_[executable];
  const auto step = std::ranges::find(graph.steps, node, &Step::node);
  try {
    if (step != graph.steps.end()) {
      edit(*step);
    }
  } catch (const Error& error) {
    graph.unsupported = error.what();
  }
}

void GraphRegistry::set_parameters(CUgraphExec executable, CUgraphNode node,
                                   const CUDA_KERNEL_NODE_PARAMS& parameters) {
  change(executable, node, [&](Step& step) { set_kernel(step, parameters); });
}

void GraphRegistry::set_parameters(CUgraphExec executable, CUgraphNode node,
                                   const CUDA_MEMCPY3D& parameters) {
  change(executable, node, [&](Step& step) { set_copy(step, parameters); });
}

void GraphRegistry::set_parameters(CUgraphExec executable, CUgraphNode node,
                                   const CUDA_MEMSET_NODE_PARAMS& parameters) {
  change(executable, node, [&](Step& step) { set_fill(step, parameters); });
}

void GraphRegistry::set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled) {
  change(executable, node, [&](Step& step) { step.is_enabled = is_enabled; });
}

std::vector<PlannedLaunch> GraphRegistry::steps_of(CUgraphExec executable) const {
  const auto graph = graphs_.find(executable);
  if (graph == graphs_.end() || !graph->second.unsupported.empty()) {
    throw UnsupportedError(graph == graphs_.end() ? "it was not seen being made"
                                                  : graph->second.unsupported);
  }
  std::vector<PlannedLaunch> launches;
  std::uint64_t number = 0;
  for (const Step& step : graph->second.steps) {
    PlannedLaunch launch = step.launch;
    launch.graph_node = number++;
    for (const auto& [position, then] : step.targets) {
      const DeviceAddress pointer{load<std::uint64_t>(launch.parameter_bytes, position)};
      const auto now = services_.find_allocation(pointer);
      if ((!now || now->id != then.id) && launch.findings.empty()) {
        launch.findings.push_back(
            {.kind = FindingKind::OutOfBounds,
             .message = fmt::format("node {} of the graph has a pointer, at byte {} of its "
                                    "parameters, into an allocation of {} at {} "
                                    "that was freed since the graph was made{}",
                                    *launch.graph_node, position, format_size(then.size),
                                    to_string(then.address), now ? "; another is there now" : ""),
             .address = pointer});
      }
    }
    if (step.is_enabled) {
      launches.push_back(std::move(launch));
    }
  }
  return launches;
}

}  // namespace ptxstep
