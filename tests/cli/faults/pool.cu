__global__ void fill(float* a, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {
    a[i] = 1;  // Here.
  }
}

__global__ void sum(float* total, const float* b, int count) {
  for (int i = 0; i < count; ++i) {
    *total += b[i];
  }
}
