// A plain launch while another stream is being captured into a graph, and then that graph.

#include "expect.cuh"

__global__ void add(int* cell, int amount) { *cell += amount; }

int main() {
  int* cell = to_device(std::vector<int>{0});
  cudaStream_t captured = nullptr;
  cudaStream_t plain = nullptr;
  check(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
  check(cudaStreamCreateWithFlags(&plain, cudaStreamNonBlocking));
  check(cudaDeviceSynchronize());

  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, captured>>>(cell, 10);
  add<<<1, 1, 0, plain>>>(cell, 1);
  check(cudaStreamEndCapture(captured, &graph));

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaStreamSynchronize(plain));
  check(cudaGraphLaunch(executable, captured));
  check(cudaStreamSynchronize(captured));
  EXPECT(from_device(cell, 1)[0] == 11);
}
