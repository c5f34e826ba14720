// The mean of 64 values, each less an offset.
__global__ void mean(float* out, const float* x) {
  __shared__ float partial[64];
  const int t = threadIdx.x;
  const float offset = 0.25F;
  partial[t] = x[t] - offset;
  for (int half = 32; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) {
      partial[t] += partial[t + half];
    }
  }
  if (t == 0) {
    *out = partial[0] / 64;
  }
}
