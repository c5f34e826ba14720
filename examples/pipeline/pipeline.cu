// A program of several launches with a planted fault. Build it with and without -DFAULT=0, capture
// both, and `ptxstep diff` names the launch that goes wrong.

#include "../host.cuh"
#include "kernels.cu"

int main() {
  constexpr int n = 1000;
  constexpr int blocks = (n + block_size - 1) / block_size;
  const float* samples = to_device(sample_values(n, 7));
  float* scaled = to_device(std::vector<float>(n));
  float* smoothed = to_device(std::vector<float>(n));
  float* energy = to_device(std::vector<float>(1));

  scale<<<blocks, block_size>>>(scaled, samples, 3.0f, n);
  smooth<<<blocks, block_size>>>(smoothed, scaled, n);
  square<<<blocks, block_size>>>(smoothed, n);
  sum<<<1, block_size>>>(energy, smoothed, n);
  std::printf("energy %.9g\n", from_device(energy, 1)[0]);
}
