// Four stages that turn samples into one number: scale, smooth, square, sum.
// With FAULT set, the second stage has a bug, and all that follows it is wrong too.

#ifndef FAULT
#define FAULT 1
#endif

constexpr int block_size = 128;

__device__ inline int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void scale(float* out, const float* in, float factor, int n) {
  if (const int i = global_index(); i < n) {
    out[i] = factor * in[i];
  }
}

// A (1, 2, 1) / 4 filter that repeats the end samples. Each block works on a tile with a halo.
__global__ void smooth(float* out, const float* in, int n) {
  __shared__ float tile[block_size + 2];
  const int i = global_index();
  const int slot = threadIdx.x + 1;
  tile[slot] = in[min(i, n - 1)];
  if (threadIdx.x == 0) {
    tile[0] = in[max(i - 1, 0)];
#if FAULT
    // The bug: this is the tile's own last sample, not the one after it.
    tile[block_size + 1] = in[min(i + block_size - 1, n - 1)];
#else
    tile[block_size + 1] = in[min(i + block_size, n - 1)];
#endif
  }
  __syncthreads();
  if (i < n) {
    out[i] = 0.25f * fmaf(2.0f, tile[slot], tile[slot - 1] + tile[slot + 1]);
  }
}

__global__ void square(float* values, int n) {
  if (const int i = global_index(); i < n) {
    values[i] *= values[i];
  }
}

// One block, adding in a fixed order.
__global__ void sum(float* total, const float* values, int n) {
  __shared__ float partial[block_size];
  float own = 0;
  for (int i = threadIdx.x; i < n; i += block_size) {
    own += values[i];
  }
  partial[threadIdx.x] = own;
  for (int width = block_size / 2; width > 0; width /= 2) {
    __syncthreads();
    if (threadIdx.x < width) {
      partial[threadIdx.x] += partial[threadIdx.x + width];
    }
  }
  if (threadIdx.x == 0) {
    *total = partial[0];
  }
}
