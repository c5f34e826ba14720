__device__ float square(float value) {
  return value * value;  // Inlined, but the debugger still steps into it.
}

// Each block adds up the squares of 64 elements, but forgets that x may end first.
__global__ void reduce(const float* x, float* sums, int n) {
  __shared__ float part[64];
  int t = threadIdx.x;
  part[t] = square(x[blockIdx.x * 64 + t]);
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half) {
      part[t] += part[t + half];
    }
    __syncthreads();
  }
  if (t == 0) {
    sums[blockIdx.x] = part[0];
  }
}
