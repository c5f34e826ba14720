// Launches three common kernels, and prints each one's name and how many milliseconds it took.

#include <chrono>
#include <cstdio>

constexpr int tile = 16;

extern "C" __global__ void product(float* c, const float* a, const float* b, int n) {
  __shared__ float left[tile][tile];
  __shared__ float right[tile][tile];
  const int row = blockIdx.y * tile + threadIdx.y;
  const int column = blockIdx.x * tile + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; k += tile) {
    left[threadIdx.y][threadIdx.x] = a[row * n + k + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = b[(k + threadIdx.y) * n + column];
    __syncthreads();
    for (int i = 0; i < tile; ++i) {
      sum += left[threadIdx.y][i] * right[i][threadIdx.x];
    }
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern "C" __global__ void transpose(float* out, const float* in, int n) {
  __shared__ float square[tile][tile + 1];
  const int row = blockIdx.y * tile;
  const int column = blockIdx.x * tile;
  square[threadIdx.y][threadIdx.x] = in[(row + threadIdx.y) * n + column + threadIdx.x];
  __syncthreads();
  out[(column + threadIdx.y) * n + row + threadIdx.x] = square[threadIdx.x][threadIdx.y];
}

extern "C" __global__ void reduce(float* sums, const float* in) {
  __shared__ float partial[256];
  partial[threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      partial[threadIdx.x] += partial[threadIdx.x + half];
    }
  }
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = partial[0];
  }
}

// The first launch is a tiny one, so that loading and patching the kernel are not timed.
template <typename Launch>
void time_launch(const char* name, int size, const Launch& launch) {
  launch(tile);
  cudaDeviceSynchronize();
  const auto start = std::chrono::steady_clock::now();
  launch(size);
  cudaDeviceSynchronize();
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  std::printf("time %s %f\n", name, taken.count());
  std::fflush(stdout);
}

int main() {
  constexpr int largest = 4096;
  float* arrays[3];
  for (float*& array : arrays) {
    cudaMalloc(&array, sizeof(float) * largest * largest);
    cudaMemset(array, 0, sizeof(float) * largest * largest);
  }
  const dim3 block(tile, tile);
  time_launch("transpose", largest, [&](int n) {
    transpose<<<dim3(n / tile, n / tile), block>>>(arrays[0], arrays[1], n);
  });
  time_launch("reduce", largest,
              [&](int n) { reduce<<<n * n / 256, 256>>>(arrays[0], arrays[1]); });
  time_launch("product", 1024, [&](int n) {
    product<<<dim3(n / tile, n / tile), block>>>(arrays[0], arrays[1], arrays[2], n);
  });
  return cudaGetLastError() == cudaSuccess ? 0 : 1;
}
