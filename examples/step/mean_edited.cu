// mean.cu after some tidying, and one slip.
__global__ void mean(float* out, const float* x) {
  __shared__ float sums[64];
  const int t = threadIdx.x;
  const float offset = 0.52F;
  sums[t] = x[t] - offset;
  for (int half = 32; half > 0; half >>= 1) {
    __syncthreads();
    if (t < half) {
      sums[t] += sums[t + half];
    }
  }
  if (t == 0) {
    *out = sums[0] / 64;
  }
}
