// run: --grid 2 --block 64 --arg out=f32[512]:0 --arg in=f32[512]:random(seed=1,min=-1,max=1)
__global__ void bitonic_sort(float* out, const float* in) {
  __shared__ float keys[128];
  const int t = threadIdx.x;
  const int base = blockIdx.x * 64;
  keys[t] = in[base + t] * 2.0f - 0.5f;
  __syncthreads();
  for (int size = 2; size <= 64; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      const int partner = t ^ gap;
      const float own = keys[t];
      const float other = keys[partner];
      const bool rises = (t & size) == 0;
      const bool is_lower = t < partner;
      __syncthreads();
      keys[t] = rises == is_lower ? fminf(own, other) : fmaxf(own, other);
      __syncthreads();
    }
  }
  out[base + t] = keys[63 - t];
}
