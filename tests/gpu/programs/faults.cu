// A good launch, then the fault that the argument names, then another good launch.

#include <cassert>
#include <string>

#include "expect.cuh"

__global__ void fill(int* values) { values[threadIdx.x] = threadIdx.x; }

__global__ void gather(int* out, const int* values, const long long* indices) {
  out[threadIdx.x] = values[indices[threadIdx.x]];
}

__global__ void store_at(char* bytes, int offset) { *reinterpret_cast<int*>(bytes + offset) = 1; }

__global__ void require_small(const int* values) { assert(values[threadIdx.x] < 30); }

__global__ void give_up() { __trap(); }

int main(int argc, char** argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  int* values = to_device(std::vector<int>(32));
  fill<<<1, 32>>>(values);
  if (fault == "out-of-bounds") {
    std::vector<long long> indices(32);
    indices[5] = 1LL << 36;
    gather<<<1, 32>>>(to_device(std::vector<int>(32)), values, to_device(indices));
  } else if (fault == "misaligned") {
    store_at<<<1, 1>>>(reinterpret_cast<char*>(values), 2);
  } else if (fault == "assert") {
    require_small<<<1, 32>>>(values);
  } else if (fault == "trap") {
    give_up<<<1, 1>>>();
  } else if (fault == "refused") {
    fill<<<1, 32, 1 << 20>>>(values);
    EXPECT(cudaGetLastError() != cudaSuccess);
  }
  fill<<<1, 32>>>(values);
  const cudaError_t status = cudaDeviceSynchronize();
  std::puts(cudaGetErrorName(status));
  return status == cudaSuccess ? 0 : 3;
}
