// Failures to shrink. FIX=1 mends each; higher values are changes that only seem to.

#include <cassert>

__device__ int place() { return (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x; }

__global__ void gather(float* out, const float* x, const int* idx, int n, float scale) {
  const int i = place();
#if FIX == 1
  out[i] = scale * x[min(idx[i], n - 1)];
#elif FIX == 2
  out[i] = scale * x[idx[n - 1 - i]];
#elif FIX == 3
  out[i - 1] = scale * x[min(idx[i], n - 1)];
#else
  out[i] = scale * x[idx[i]];
#endif
}

__global__ void make_indices(int* idx, const int* lengths) {
  const int i = place();
#if FIX == 1
  idx[i] = lengths[i] % 4096;
#else
  idx[i] = lengths[i] + 1;
#endif
}

__global__ void twice(float* y) { y[place()] *= 2; }

__global__ void through_table(float* out, const float* const* table, const int* idx) {
  const int i = place();
#if FIX == 1
  out[i] = table[blockIdx.x][idx[i] % 64];
#else
  out[i] = table[blockIdx.x][idx[i]];
#endif
}

__global__ void make_table(const float** table, const float* x) {
  table[blockIdx.x] = x + 64 * blockIdx.x;
}

__global__ void scan_all(float* out, const float* x, const int* idx, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    sum += x[idx[i]];
  }
  out[threadIdx.x] = sum;
}

__global__ void require_positive(const int* idx) {
#if FIX == 1
  assert(idx[place()] != 0);
#else
  assert(idx[place()] > 0);
#endif
}

__global__ void scatter(float* out, const float* x, const int* idx) {
  const int i = place();
#if FIX == 1
  out[i] = x[i];
#else
  out[idx[i]] = x[i];
#endif
}

__global__ void ratio(float* out, const float* x, const float* y) {
  const int i = place();
#if FIX == 1
  out[i] = y[i] == 0 ? 0 : x[i] / y[i];
#else
  out[i] = x[i] / y[i];
#endif
}

__global__ void fill_most(float* scratch, int skipped) {
  if (place() != skipped) {
    scratch[place()] = 1;
  }
}

__global__ void add(float* out, const float* x, const float* y) {
  out[place()] = x[place()] + y[place()];
}

__global__ void follow(int* out, const int* next) {
  int steps = 0;
  for (int at = place(); at >= 0; at = next[at]) {
    ++steps;
  }
  out[place()] = steps;
}

__global__ void append(float* out, int* count, const float* x) {
  if (threadIdx.x == 0) {
    out[atomicAdd(count, 1)] = x[place()];
  }
}

struct Request {
  int tokens[6];
  int n;
  int limit;
};

__global__ void embed(float* out, const float* x, const int* idx, Request request) {
  const int i = place();
#if FIX == 1
  if (idx[i] >= request.n) {
    return;
  }
#elif FIX == 2
  if (idx[i] >= request.limit) {
    return;
  }
#endif
  out[i] = x[idx[i]] + request.tokens[i % 6];
}
