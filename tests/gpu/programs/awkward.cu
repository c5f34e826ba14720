// Things that real programs do and that a recorder can trip over. The argument names one.

#include <cassert>
#include <map>
#include <string>

#include <cooperative_groups.h>
#include <cuda.h>
#include <unistd.h>

#include "expect.cuh"

__global__ void add_one(int* values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    ++values[i];
  }
}

__global__ void read_through(const int* const* table) { assert(*table[0] != 42); }

__global__ void stop_at(const int* values, int value) { assert(*values != value); }

int finish() { return cudaDeviceSynchronize() == cudaSuccess ? 0 : 3; }

/// With too much memory for all of it to be backed up.
int pointer_table() {
  to_device(std::vector<char>(64 << 20));
  read_through<<<1, 1>>>(to_device(std::vector<const int*>{to_device(std::vector<int>{42})}));
  return finish();
}

/// The memory changes many times, in small parts, before the fault.
int slow_changes() {
  constexpr int count = 100'003;
  std::vector<int> start(count);
  for (int i = 0; i < count; ++i) {
    start[i] = i;
  }
  int* values = to_device(start);
  for (int i = 0; i < 100; ++i) {
    add_one<<<1, 32>>>(values + 1000 * i + 1002, 1);
  }
  stop_at<<<1, 1>>>(values, 0);
  return finish();
}

int slow_host_function() {
  int* value = to_device(std::vector<int>{0});
  add_one<<<1, 1>>>(value, 1);
  check(cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(1'200'000); }, nullptr));
  add_one<<<1, 1>>>(value, 1);
  return finish();
}

int abrupt_end() {
  add_one<<<1, 1>>>(to_device(std::vector<int>{0}), 1);
  ::_exit(0);
}

int launch_before_access() {
  int* value = to_device(std::vector<int>{0});
  constexpr std::size_t size = 2 << 20;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  EXPECT(cuMemCreate(&memory, size, &properties, 0) == CUDA_SUCCESS);
  EXPECT(cuMemAddressReserve(&address, size, 0, 0, 0) == CUDA_SUCCESS);
  EXPECT(cuMemMap(address, size, 0, memory, 0) == CUDA_SUCCESS);
  add_one<<<1, 1>>>(value, 1);
  return finish();
}

/// The program can still have nearly all the memory that was free before its first launch.
int all_free_memory() {
  int* values = nullptr;
  check(cudaMalloc(&values, 2ULL << 30));
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total));
  add_one<<<1, 1>>>(values, 1);
  void* rest = nullptr;
  check(cudaMalloc(&rest, available - (256ULL << 20)));
  add_one<<<1, 1>>>(values, 1);
  return finish();
}

cudaGraph_t graph_of_a_box_copy(int* to, int* from, int count) {
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {from, 16, 16, 4};
  copy.dstPtr = {to, 8, 8, 2};
  copy.srcPos = {4, 1, 1};
  copy.extent = {8, 2, 2};
  copy.kind = cudaMemcpyDeviceToDevice;
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  check(cudaMemcpy3DAsync(&copy, cudaStreamPerThread));
  add_one<<<1, 1, 0, cudaStreamPerThread>>>(to, count);
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  return graph;
}

int updated_graph() {
  std::vector<int> box(64);
  for (int i = 0; i < 64; ++i) {
    box[i] = i;
  }
  int* from = to_device(box);
  int* to = to_device(std::vector<int>(8));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph_of_a_box_copy(to, from, 1)));
  cudaGraphExecUpdateResultInfo result{};
  check(cudaGraphExecUpdate(executable, graph_of_a_box_copy(to, from, 2), &result));
  check(cudaGraphLaunch(executable, nullptr));
  EXPECT((from_device(to, 8) == std::vector{22, 23, 25, 26, 37, 38, 41, 42}));
  return 0;
}

__global__ void set_fifth(int* values) { values[4] = 1; }

int pitched_copy() {
  int* from = to_device(std::vector<int>(8));
  int* to = to_device(std::vector<int>(2));
  set_fifth<<<1, 1>>>(from);
  check(cudaMemcpy2D(to, 4, from, 16, 4, 2, cudaMemcpyDeviceToDevice));
  add_one<<<1, 1>>>(to, 2);
  return finish();
}

/// The copy that `copy` makes carries one kernel's result to the next.
template <typename Copy>
int copy_between_launches(int* to, const Copy& copy) {
  int* from = to_device(std::vector<int>(8));
  set_fifth<<<1, 1>>>(from);
  check(cudaDeviceSynchronize());
  check(copy(to, from + 4));
  check(cudaDeviceSynchronize());
  add_one<<<1, 1>>>(to, 1);
  return finish();
}

int batched_copy() {
  return copy_between_launches(to_device(std::vector<int>{0}), [](int* to, int* from) {
    CUmemcpyAttributes attributes{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    auto destination = reinterpret_cast<CUdeviceptr>(to);
    auto source = reinterpret_cast<CUdeviceptr>(from);
    std::size_t size = sizeof(int);
    std::size_t first = 0;
    return static_cast<cudaError_t>(cuMemcpyBatchAsync(&destination, &source, &size, 1, &attributes,
                                                       &first, 1, CU_STREAM_PER_THREAD));
  });
}

int copy_to_pinned() {
  int* pinned = nullptr;
  check(cudaMallocHost(&pinned, sizeof(int)));
  return copy_between_launches(pinned, [](int* to, int* from) {
    return cudaMemcpy(to, from, sizeof(int), cudaMemcpyDeviceToHost);
  });
}

int peer_copy() {
  return copy_between_launches(to_device(std::vector<int>{0}), [](int* to, int* from) {
    return cudaMemcpyPeer(to, 0, from, 0, sizeof(int));
  });
}

/// The program's first word with the GPU after the fault is a free.
int free_first() {
  int* values = to_device(std::vector<int>(16 << 20, 42));
  stop_at<<<1, 1>>>(values, 42);
  return cudaFree(values) == cudaSuccess ? 0 : 3;
}

/// Launches what `enqueue` puts in a stream as a graph, which it destroys first, as PyTorch does.
template <typename Enqueue>
void launch_as_graph(const Enqueue& enqueue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  enqueue(cudaStreamPerThread);
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  check(cudaGraphLaunch(executable, cudaStreamPerThread));
}

int* counted_in_new_memory(cudaStream_t stream) {
  int* value = nullptr;
  check(cudaMallocAsync(&value, sizeof(int), stream));
  check(cudaMemsetAsync(value, 0, sizeof(int), stream));
  add_one<<<1, 1, 0, stream>>>(value, 1);
  return value;
}

template <bool faults>
int graph_scratch() {
  int* result = to_device(std::vector<int>{0});
  check(cudaFreeAsync(counted_in_new_memory(cudaStreamPerThread), cudaStreamPerThread));
  launch_as_graph([&](cudaStream_t stream) {
    int* scratch = counted_in_new_memory(stream);
    stop_at<<<1, 1, 0, stream>>>(scratch, faults ? 1 : 0);
    check(cudaMemcpyAsync(result, scratch, sizeof(int), cudaMemcpyDeviceToDevice, stream));
    check(cudaFreeAsync(scratch, stream));
  });
  if (finish() != 0) {
    return 3;
  }
  EXPECT(from_device(result, 1)[0] == 1);
  return 0;
}

int graph_result() {
  int* result = nullptr;
  launch_as_graph([&](cudaStream_t stream) { result = counted_in_new_memory(stream); });
  add_one<<<1, 1, 0, cudaStreamPerThread>>>(result, 1);
  check(cudaDeviceSynchronize());
  EXPECT(from_device(result, 1)[0] == 2);
  check(cudaFree(result));
  return 0;
}

__global__ void ncclDevKernel_AllReduce(int* value) { ++*value; }

int graph_collective() {
  int* value = to_device(std::vector<int>{0});
  launch_as_graph([&](cudaStream_t stream) {
    add_one<<<1, 1, 0, stream>>>(value, 1);
    ncclDevKernel_AllReduce<<<1, 1, 0, stream>>>(value);
    add_one<<<1, 1, 0, stream>>>(value, 1);
  });
  check(cudaDeviceSynchronize());
  EXPECT(from_device(value, 1)[0] == 3);
  return 0;
}

__global__ void count_cluster(int* blocks) {
  *blocks = static_cast<int>(cooperative_groups::this_cluster().num_blocks());
}

int function_cluster() {
  int* blocks = to_device(std::vector<int>{0});
  check(cudaFuncSetAttribute(count_cluster, cudaFuncAttributeRequiredClusterWidth, 2));
  check(cudaFuncSetAttribute(count_cluster, cudaFuncAttributeRequiredClusterHeight, 1));
  check(cudaFuncSetAttribute(count_cluster, cudaFuncAttributeRequiredClusterDepth, 1));
  count_cluster<<<4, 1>>>(blocks);
  EXPECT(from_device(blocks, 1)[0] == 2);
  return 0;
}

int main(int, char** argv) {
  const std::map<std::string, int (*)()> cases{{"pointer-table", pointer_table},
                                               {"slow-changes", slow_changes},
                                               {"slow-host-function", slow_host_function},
                                               {"abrupt-end", abrupt_end},
                                               {"launch-before-access", launch_before_access},
                                               {"all-free-memory", all_free_memory},
                                               {"updated-graph", updated_graph},
                                               {"pitched-copy", pitched_copy},
                                               {"batched-copy", batched_copy},
                                               {"copy-to-pinned", copy_to_pinned},
                                               {"peer-copy", peer_copy},
                                               {"free-first", free_first},
                                               {"graph-scratch", graph_scratch<false>},
                                               {"graph-scratch-fault", graph_scratch<true>},
                                               {"graph-result", graph_result},
                                               {"graph-collective", graph_collective},
                                               {"function-cluster", function_cluster}};
  return cases.at(argv[1])();
}
