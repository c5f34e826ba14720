// Each takes an output, two inputs and a size.

__global__ void naive(float* c, const float* a, const float* b, int n) {
  const int column = blockIdx.x * 16 + threadIdx.x;
  const int row = blockIdx.y * 16 + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) {
    sum += a[row * n + k] * b[k * n + column];
  }
  c[row * n + column] = sum;
}

__global__ void tiled(float* c, const float* a, const float* b, int n) {
  __shared__ float left[16][16];
  __shared__ float right[16][16];
  const int column = blockIdx.x * 16 + threadIdx.x;
  const int row = blockIdx.y * 16 + threadIdx.y;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) {
      sum += left[threadIdx.y][k] * right[k][threadIdx.x];
    }
    __syncthreads();
  }
  c[row * n + column] = sum;
}

/// One sum for every 256 products.
__global__ void reduction(float* sums, const float* a, const float* b, int) {
  __shared__ float partial[256];
  const int i = blockIdx.x * 256 + threadIdx.x;
  partial[threadIdx.x] = a[i] * b[i];
  __syncthreads();
  for (int half = 128; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = partial[0];
  }
}

/// The steps that a random point takes to leave the Mandelbrot set's bound, so lanes part ways.
__device__ int escape_steps(float a, float b) {
  float x = 0;
  float y = 0;
  int step = 0;
  for (; step < 64 && x * x + y * y < 4; ++step) {
    const float next = x * x - y * y + a;
    y = 2 * x * y + b;
    x = next;
  }
  return step;
}

__global__ void divergent(float* steps, const float* a, const float* b, int) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  steps[i] = escape_steps(a[i], b[i]);
}

/// Counts the points of `divergent` by their steps, with a global atomic for each.
__global__ void histogram(int* counts, const float* a, const float* b, int) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  atomicAdd(&counts[escape_steps(a[i], b[i])], 1);
}

__global__ void one_each(float* out) { out[blockIdx.x * 256 + threadIdx.x] = threadIdx.x; }
