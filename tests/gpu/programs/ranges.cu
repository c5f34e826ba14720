// Launches inside and outside an NVTX range and a profiler range. Each adds its own number.

#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include "expect.cuh"

__global__ void add(int* cell, int amount) { *cell += amount; }

int main() {
  nvtxRangePushA("step");
  int* cell = to_device(std::vector<int>{0});
  to_device(std::vector<int>(25, 7));  // No kernel can reach this.
  add<<<1, 1>>>(cell, 1);
  nvtxRangePushA("inner");
  add<<<1, 1>>>(cell, 2);
  nvtxRangePop();
  check(cudaProfilerStart());
  add<<<1, 1>>>(cell, 3);
  nvtxRangePop();
  add<<<1, 1>>>(cell, 4);
  check(cudaProfilerStop());
  const nvtxRangeId_t range = nvtxRangeStartA("step");
  add<<<1, 1>>>(cell, 5);
  nvtxRangeEnd(range);
  add<<<1, 1>>>(cell, 6);
  EXPECT(from_device(cell, 1)[0] == 21);
}
