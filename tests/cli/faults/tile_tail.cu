__global__ void weigh(float* out, const float* weights, int count) {
  __shared__ float tile[32];
  if (threadIdx.x < count) {
    tile[threadIdx.x] = threadIdx.x;
  } else if (RIGHT == 1) {
    tile[threadIdx.x] = 0;
  }
  __syncthreads();
  float total = 0;
  for (int i = 0; i < 32; ++i) {
    const float term = tile[i] * weights[i];  // Here.
    total += RIGHT == 2 && i >= count ? 0 : term;
  }
  out[threadIdx.x] = total;
}
