// A graph of a set, a kernel and a copy, launched twice with a parameter changed in between. With
// "freed" the kernel's workspace has gone, and with "faulting" its index is bad.

#include <string>

#include "expect.cuh"

__global__ void through_workspace(int* values, int* workspace, int amount, long long index) {
  workspace[index] = *values + amount;
  *values = workspace[index];
}

int main(int argc, char** argv) {
  const std::string variant = argc > 1 ? argv[1] : "";
  int* values = to_device(std::vector<int>{0});
  int* workspace = to_device(std::vector<int>(64));
  int* result = to_device(std::vector<int>{0});
  int amount = 1;
  long long index = variant == "faulting" ? 1LL << 36 : 0;
  void* arguments[] = {&values, &workspace, &amount, &index};

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t set = nullptr;
  cudaGraphNode_t kernel = nullptr;
  cudaGraphNode_t copy = nullptr;
  const cudaMemsetParams fill{values, 0, 0x0102, 4, 1, 1};
  const cudaKernelNodeParams launch{reinterpret_cast<void*>(through_workspace), 1, 1, 0, arguments};
  check(cudaGraphCreate(&graph, 0));
  check(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &fill));
  check(cudaGraphAddKernelNode(&kernel, graph, &set, 1, &launch));
  check(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, result, values, 4,
                                 cudaMemcpyDeviceToDevice));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));

  if (variant == "freed") {
    check(cudaFree(workspace));
    to_device(std::vector<int>(64));
  }
  if (cudaGraphLaunch(executable, nullptr) != cudaSuccess ||
      cudaDeviceSynchronize() != cudaSuccess) {
    return 3;
  }
  EXPECT(from_device(result, 1)[0] == 0x0103);
  amount = 5;
  check(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
  check(cudaGraphLaunch(executable, nullptr));
  EXPECT(from_device(result, 1)[0] == 0x0107);
}
