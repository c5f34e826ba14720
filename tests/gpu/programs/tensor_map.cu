// A bulk copy through a tensor map, which is the kernel's only way to the matrix. It needs sm_90.

#include <cuda.h>
#include <cuda/barrier>

#include "expect.cuh"

__global__ void load_tile(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int tile[4][4];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> arrival;
  init(&arrival, 1);
  cuda::device::experimental::fence_proxy_async_shared_cta();
  cuda::device::experimental::cp_async_bulk_tensor_2d_global_to_shared(tile, &map, 4, 1, arrival);
  arrival.wait(cuda::device::barrier_arrive_tx(arrival, 1, sizeof tile));
  *out = tile[1][2];
}

int main() {
  std::vector<int> matrix(64);
  matrix[2 * 8 + 6] = 77;
  const cuuint64_t sizes[] = {8, 8};
  const cuuint64_t pitch = 8 * sizeof(int);
  const cuuint32_t tile[] = {4, 4};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  EXPECT(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, to_device(matrix), sizes,
                                &pitch, tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS);
  int* out = to_device(std::vector<int>{0});
  load_tile<<<1, 1>>>(map, out);
  EXPECT(from_device(out, 1)[0] == 77);
}
