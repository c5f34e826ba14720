// run: --grid 2x2 --block 8x8 --arg c=f32[1024]:random(seed=3,min=-1,max=1) --arg a=f32[1024]:random(seed=1,min=-1,max=1) --arg b=f32[1024]:random(seed=2,min=-1,max=1) --arg i32:16
#define TILE 8
__global__ void tiled_product(float* c, const float* a, const float* b, int n) {
  __shared__ float left[TILE][TILE];
  __shared__ float right[TILE][TILE];
  const int tx = threadIdx.x;
  const int ty = threadIdx.y;
  const int row = blockIdx.y * TILE + ty;
  const int column = blockIdx.x * TILE + tx;
  float sum = 0.0f;
  for (int start = 0; start < n; start += TILE) {
    left[ty][tx] = a[row * n + start + tx];
    right[ty][tx] = b[(start + ty) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) {
      sum += left[ty][k] * right[k][tx];
    }
    __syncthreads();
  }
  c[row * n + column] = 1.5f * sum + 0.25f * c[row * n + column];
}
