// Clusters whose sizes the code gives: one larger than is portable, and a grid that counts them.

#include "expect.cuh"

__device__ void report(int* out) {
  unsigned rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  out[blockIdx.x * blockDim.x + threadIdx.x] = 1000 * gridDim.x + rank;
}

__global__ void __cluster_dims__(16) large(int* out) { report(out); }

#if CUDART_VERSION >= 13000
__global__ void __block_size__((32, 1, 1), (2, 1, 1)) counted(int* out) { report(out); }
#endif

int main() {
  int* out = to_device(std::vector<int>(1024));
  check(cudaFuncSetAttribute(large, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  large<<<32, 32>>>(out);
  EXPECT(from_device(out, 1024).back() == 32015);
#if CUDART_VERSION >= 13000
  counted<<<3>>>(out);
  EXPECT(from_device(out, 192).back() == 6001);
#endif
}
