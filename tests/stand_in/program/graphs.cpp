#include <atomic>

#include "gpu.hpp"

namespace scenarios {
namespace {

template <typename Body>
CUgraph captured_graph(CUstream stream, const Body& body) {
  CUgraph graph = nullptr;
  must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  body();
  must(cuStreamEndCapture(stream, &graph));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  must(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

/// With "fault", its middle node faults in its third launch.
const Scenario counting_graph("graph", [] {
  open_gpu();
  const std::size_t size = is_asked("large") ? 64 << 20 : warp_bytes;
  const CUdeviceptr state = plain_memory(size);
  const CUdeviceptr out = plain_memory(size);
  CUstream stream = new_stream();
  CUgraph graph = captured_graph(stream, [&] {
    launch("step", stream, state);
    launch("check", stream, state, out, is_asked("fault") ? 3 : never);
    launch("step", stream, out);
  });
  CUgraphExec executable = instantiate(graph);
  must(cuGraphDestroy(graph));
  must(cuGraphUpload(executable, stream));
  for (int i = 0; i < 3; ++i) {
    // The last may fault before its call returns.
    const CUresult result = cuGraphLaunch(executable, stream);
    expect(result == CUDA_SUCCESS || is_asked("fault"));
  }
  cuGraphExecDestroy(executable);
  if (is_asked("fault")) {
    finish_with_fault();
  }
  expect_values(out, 4, stream);
});

/// The first node faults on an input that it overwrites. The last would fault only without the
/// middle one.
const Scenario misleading_graph("misleading_graph", [] {
  open_gpu();
  const CUdeviceptr overwritten = plain_memory(64 << 20);
  const CUdeviceptr state = plain_memory(64 << 20);
  const CUdeviceptr out = plain_memory();
  CUstream stream = new_stream();
  CUgraphExec executable = instantiate(captured_graph(stream, [&] {
    launch("step_and_check", stream, overwritten, out, 0);
    launch("step", stream, state);
    launch("check", stream, state, out, 0);
  }));
  cuGraphLaunch(executable, stream);
  finish_with_fault();
});

/// Between its two launches, one node is given another state and the other is turned off.
const Scenario changed_graph("changed_graph", [] {
  open_gpu();
  std::array states{plain_memory(), plain_memory(), plain_memory()};
  CUgraph graph = nullptr;
  must(cuGraphCreate(&graph, 0));
  void* argument = states.data();
  const CUDA_KERNEL_NODE_PARAMS step{kernel_named("step"), 1, 1, 1, warp, 1, 1, 0, &argument};
  std::array<CUgraphNode, 2> nodes{};
  must(cuGraphAddKernelNode(nodes.data(), graph, nullptr, 0, &step));
  argument = &states[1];
  must(cuGraphAddKernelNode(&nodes[1], graph, nodes.data(), 1, &step));
  CUgraphExec executable = instantiate(graph);
  must(cuGraphLaunch(executable, nullptr));
  argument = &states[2];
  must(cuGraphExecKernelNodeSetParams(executable, nodes[0], &step));
  must(cuGraphNodeSetEnabled(executable, nodes[1], 0));
  must(cuGraphLaunch(executable, nullptr));
  for (const CUdeviceptr state : states) {
    expect_values(state, 1);
  }
});

/// Two branches leave one node, and meet again.
const Scenario forked_graph("forked_graph", [] {
  open_gpu();
  const std::array states{plain_memory(), plain_memory()};
  const std::array streams{new_stream(), new_stream()};
  CUevent event = nullptr;
  must(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  CUgraphExec executable = instantiate(captured_graph(streams[0], [&] {
    launch("step", streams[0], states[1]);
    must(cuEventRecord(event, streams[0]));
    must(cuStreamWaitEvent(streams[1], event, 0));
    launch("step", streams[0], states[0]);
    launch("step", streams[1], states[1]);
    must(cuEventRecord(event, streams[1]));
    must(cuStreamWaitEvent(streams[0], event, 0));
    launch("check", streams[0], states[1], states[0], never);
  }));
  must(cuGraphLaunch(executable, streams[0]));
  expect_values(states[0], 2, streams[0]);
});

std::atomic<int> host_node_runs = 0;

/// Every kind of node leaves a sign of how often it ran.
const Scenario mixed_graph("mixed_graph", [] {
  open_gpu();
  const CUdeviceptr state = plain_memory();
  const CUdeviceptr copy = pinned_memory();
  const CUdeviceptr filled = plain_memory();
  const CUdeviceptr written = plain_memory();
  // No word of the parameters points into this allocation.
  const CUdeviceptr hidden = plain_memory();
  const CUdeviceptr distance = 1ULL << 60;
  CUstream stream = new_stream();
  CUgraphExec executable = instantiate(captured_graph(stream, [&] {
    must(cuMemsetD32Async(filled, 10, warp, stream));
    launch("step", stream, filled);
    launch("step", stream, state);
    must(cuLaunchHostFunc(stream, [](void* /*data*/) { ++host_node_runs; }, nullptr));
    std::array<CUstreamBatchMemOpParams, warp> writes{};
    for (std::size_t lane = 0; lane < writes.size(); ++lane) {
      writes[lane].writeValue = {
          CU_STREAM_MEM_OP_WRITE_VALUE_32, written + lane * sizeof(int), {20}};
    }
    must(cuStreamBatchMemOp(stream, writes.size(), writes.data(), 0));
    launch("step", stream, written);
    launch("step_at_sum", stream, hidden - distance, distance);
    must(cuMemcpyAsync(copy, state, warp_bytes, stream));
  }));
  for (int run = 1; run <= 2; ++run) {
    must(cuGraphLaunch(executable, stream));
    expect_values(filled, 11, stream);
    expect_values(written, 21, stream);
    expect_values(state, run, stream);
    expect_values(copy, run, stream);
    expect_values(hidden, run, stream);
    expect(host_node_runs == run);
  }
});

}  // namespace
}  // namespace scenarios
