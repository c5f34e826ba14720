// run: --grid 2 --block 32 --arg c=f32[2048]:0 --arg a=f16[4096]:random(seed=1,min=-1,max=1) --arg b=f16[4096]:random(seed=2,min=-1,max=1) --arg i32:48
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void wmma_product(float* c, const half* a, const half* b, int depth) {
  __shared__ float staged[512];
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  const int top = blockIdx.x * 16;
  const int lane = threadIdx.x;
  fill_fragment(sums, 0.0f);
  for (int k = 0; k < depth; k += 16) {
    load_matrix_sync(left, a + top * depth + k, depth);
    load_matrix_sync(right, b + k * 16, 16);
    mma_sync(sums, left, right, sums);
  }
  store_matrix_sync(staged, sums, 16, mem_row_major);
  __syncthreads();
  for (int i = lane; i < 256; i += 32) {
    const float value = staged[i] * 0.5f + 0.125f;
    c[top * 16 + i] = fmaxf(value, 0.1f * value);
  }
}
