// run: --grid 2x2 --block 8x8 --arg out=f32[1024]:0 --arg image=f32[1024]:random(seed=1,min=-1,max=1) --arg taps=f32[64]:random(seed=2,min=-1,max=1) --arg i32:14
__global__ void convolution(float* out, const float* image, const float* taps, int size) {
  __shared__ float weights[16];
  const int x = blockIdx.x * 8 + threadIdx.x;
  const int y = blockIdx.y * 8 + threadIdx.y;
  const int t = threadIdx.y * 8 + threadIdx.x;
  if (t < 9) {
    weights[t] = taps[t] / 3.0f;
  }
  __syncthreads();
  float sum = 0.25f;
  for (int dy = 0; dy < 3; ++dy) {
    for (int dx = 0; dx < 3; ++dx) {
      const int row = min(max(y + dy - 1, 0), size - 1);
      const int column = min(max(x + dx - 1, 0), size - 1);
      sum += image[row * size + column] * weights[dy * 3 + dx];
    }
  }
  if (x < size && y < size) {
    out[y * size + x] = tanhf(sum);
  }
}
