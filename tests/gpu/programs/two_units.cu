// A kernel that needs another unit's function and variable. other_unit.cu has them.

#include "expect.cuh"

extern __device__ int scale;
__device__ int next_after(int value);

__global__ void fill(int* out) { out[threadIdx.x] = next_after(threadIdx.x) * scale; }

int main() {
  const int five = 5;
  check(cudaMemcpyToSymbol(scale, &five, sizeof five));
  int* out = to_device(std::vector<int>(3));
  fill<<<1, 3>>>(out);
  EXPECT(from_device(out, 3) == std::vector<int>({5, 10, 15}));
}
