// Launches that need more than a grid and a block to replay, and launches from several threads.

#include <thread>

#include <cooperative_groups.h>

#include "expect.cuh"

namespace cg = cooperative_groups;

__global__ void reverse_in_shared(int* values, int count) {
  extern __shared__ int held[];
  held[count - 1 - threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = held[count - blockDim.x + threadIdx.x];
}

__global__ void read_neighbour(int* values) {
  values[blockIdx.x] = blockIdx.x + 1;
  cg::this_grid().sync();
  values[gridDim.x + blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

__global__ void store_cluster_rank(int* values) {
#if __CUDA_ARCH__ >= 900
  values[blockIdx.x] = cg::this_cluster().block_rank();
#endif
}

__global__ void increment(int* cell) { ++*cell; }

int main() {
  int* values = to_device(std::vector<int>{0, 1, 2, 3, 4, 5, 6, 7});
  constexpr int shared_bytes = 60 * 1024;
  check(cudaFuncSetAttribute(reverse_in_shared, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_bytes));
  reverse_in_shared<<<1, 8, shared_bytes>>>(values, shared_bytes / sizeof(int));
  EXPECT(from_device(values, 1)[0] == 7);

  void* arguments[] = {&values};
  check(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(read_neighbour), 4, 1, arguments));
  EXPECT(from_device(values, 8)[7] == 1);

  int clusters = 0;
  check(cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, 0));
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {4, 1, 1};
  const cudaLaunchConfig_t config{8, 1, 0, nullptr, &attribute, clusters != 0 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, store_cluster_rank, values));
  EXPECT(clusters == 0 || from_device(values, 8)[7] == 3);

  std::vector<std::thread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([] {
      int* cell = to_device(std::vector<int>{0});
      check(cudaDeviceSynchronize());
      for (int i = 0; i < 5; ++i) {
        increment<<<1, 1, 0, cudaStreamPerThread>>>(cell);
      }
      check(cudaStreamSynchronize(cudaStreamPerThread));
      EXPECT(from_device(cell, 1)[0] == 5);
      check(cudaFree(cell));
    });
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
}
