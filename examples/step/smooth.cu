// Smooths x in place. The barrier protects a block's own elements, but not its neighbours'.
__global__ void smooth(float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float left = x[max(i - 1, 0)];
  const float right = x[min(i + 1, n - 1)];
  const float mean = (left + x[i] + right) / 3;
  __syncthreads();
  x[i] = mean;
}
