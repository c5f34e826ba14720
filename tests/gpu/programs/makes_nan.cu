// Shrinks a value until it is zero, and after each step copies it and divides it by itself.

#ifndef FACTOR
#define FACTOR 1e-20f
#endif

__global__ void shrink(float* x) { x[threadIdx.x] *= threadIdx.x == 2 ? FACTOR : 1; }

__global__ void normalize(float* out, const float* x) {
  out[threadIdx.x] = x[threadIdx.x] / x[threadIdx.x];
}

#ifndef __CUDACC_RTC__
#include "expect.cuh"

int main() {
  float* x = to_device(std::vector<float>(4, 1));
  float* copied = to_device(std::vector<float>(4));
  float* out = to_device(std::vector<float>(4));
  for (int step = 0; step < 5; ++step) {
    shrink<<<1, 4>>>(x);
    check(cudaMemcpy(copied, x, 4 * sizeof(float), cudaMemcpyDeviceToDevice));
    normalize<<<1, 4>>>(out, copied);
  }
  std::printf("%f\n", from_device(out, 4)[2]);
}
#endif
