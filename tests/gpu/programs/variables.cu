// Module variables: set by the host, changed by a kernel, pointed to, and holding addresses.

#include "expect.cuh"

namespace config {
__constant__ float weights[4];
}
__device__ int counter = 100;
static __device__ int hidden[3] = {1, 2, 3};
__device__ int* into_hidden = &hidden[1];

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int negated(int x) { return -x; }
__device__ int (*operations[2])(int) = {twice, negated};

__global__ void weigh(float* out) {
  out[threadIdx.x] = config::weights[threadIdx.x] * operations[threadIdx.x % 2](counter);
  __syncthreads();
  if (threadIdx.x == 0) {
    counter += *into_hidden;
  }
}

// `alias` is the address of `counter`, so the read must see the write.
__global__ void write_through(volatile int* alias, int* out, int** address) {
  *alias = 7;
  *out = *static_cast<volatile int*>(&counter);
  *address = &hidden[2];
}

int main() {
  const float weights[4] = {1, 2, 3, 4};
  check(cudaMemcpyToSymbol(config::weights, weights, sizeof weights));
  float* out = to_device(std::vector<float>(4));
  weigh<<<1, 4>>>(out);
  weigh<<<1, 4>>>(out);
  EXPECT(from_device(out, 4) == std::vector<float>({204, -204, 612, -408}));

  void* alias = nullptr;
  check(cudaGetSymbolAddress(&alias, counter));
  int* seen = to_device(std::vector<int>{0});
  write_through<<<1, 1>>>(static_cast<int*>(alias), seen, to_device(std::vector<int*>{nullptr}));
  EXPECT(from_device(seen, 1)[0] == 7);
}
