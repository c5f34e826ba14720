// Things that real programs do and that a recorder can trip over. The argument names one.

#include <cassert>
#include <map>
#include <string>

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

/// With too much memory for all of it to be mirrored.
int pointer_table() {
  to_device(std::vector<char>(64 << 20));
  read_through<<<1, 1>>>(to_device(std::vector<const int*>{to_device(std::vector<int>{42})}));
  return finish();
}

/// The mirror has seen the memory many times, changing in small parts, before the fault.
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

/// The program can still have nearly all the memory that was free before the mirror took some.
int all_free_memory() {
  int* values = nullptr;
  check(cudaMalloc(&values, 2ULL << 30));
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total));
  add_one<<<1, 1>>>(values, 1);
  void* rest = nullptr;
  check(cudaMalloc(&rest, available - (1ULL << 30)));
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

int main(int, char** argv) {
  const std::map<std::string, int (*)()> cases{{"pointer-table", pointer_table},
                                               {"slow-changes", slow_changes},
                                               {"slow-host-function", slow_host_function},
                                               {"abrupt-end", abrupt_end},
                                               {"launch-before-access", launch_before_access},
                                               {"all-free-memory", all_free_memory},
                                               {"updated-graph", updated_graph},
                                               {"pitched-copy", pitched_copy}};
  return cases.at(argv[1])();
}
