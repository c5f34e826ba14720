// run: --grid 2 --block 32 --arg out=f32[512]:0 --arg in=f32[512]:random(seed=1,min=-1,max=1) --arg i32:70
__global__ void warp_softmax(float* out, const float* in, int width) {
  const int lane = threadIdx.x;
  const int base = blockIdx.x * width;
  const float scale = 1.25f;
  float peak = -100.0f;
  for (int i = lane; i < width; i += 32) {
    peak = fmaxf(peak, in[base + i] * scale);
  }
  for (int d = 16; d > 0; d /= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, d));
  }
  float total = 0.0f;
  for (int i = lane; i < width; i += 32) {
    total += expf(in[base + i] * scale - peak);
  }
  for (int d = 16; d > 0; d /= 2) {
    total += __shfl_xor_sync(0xffffffff, total, d);
  }
  for (int i = lane; i < width; i += 32) {
    out[base + i] = expf(in[base + i] * scale - peak) / total;
  }
}
