// run: --grid 2 --block 64 --arg out=f32[1024]:0 --arg in=f32[1024]:random(seed=1,min=-1,max=1) --arg gain=f32[1024]:random(seed=2,min=-1,max=1) --arg i32:150
__device__ float warp_sum(float value) {
  for (int d = 16; d > 0; d /= 2) {
    value += __shfl_down_sync(0xffffffff, value, d);
  }
  return value;
}
__global__ void rms_norm(float* out, const float* in, const float* gain, int width) {
  __shared__ float partial[4];
  const int t = threadIdx.x;
  const int base = blockIdx.x * width;
  float squares = 0.0f;
  for (int i = t; i < width; i += 64) {
    squares += in[base + i] * in[base + i];
  }
  squares = warp_sum(squares);
  if (t % 32 == 0) {
    partial[t / 32] = squares;
  }
  __syncthreads();
  const float mean = (partial[0] + partial[1]) / width;
  const float scale = rsqrtf(mean + 0.001f);
  for (int i = t; i < width; i += 64) {
    out[base + i] = in[base + i] * scale * (1.0f + gain[i]);
  }
}
