#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include "library_places.cuh"

__device__ int source[32];

__device__ __noinline__ int offset_by_call(int page, int stride) { return page * stride; }

extern "C" {

__global__ void atomics(int* out, int wrong) {
  atomicAdd(out + 32 * wrong, 1);  // Past.
  atomicAdd(out - 32 * wrong, 1);  // Before.
}

__global__ void unawaited(int* out, int wrong) {
  __shared__ int tile[32];
  __pipeline_memcpy_async(tile + threadIdx.x, source + threadIdx.x, 4);  // Copies.
  __pipeline_commit();
  if (!wrong) {
    __pipeline_wait_prior(0);
  }
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x];
}

__global__ void in_header(int* out, int wrong) {
  const volatile int page = wrong * 32768;
  const volatile int stride = 65536;
  out[wrapped_offset(page, stride)] = 1;
}

__global__ void upper_half(float* out, int wrong) {
  half2 sum = __floats2half2_rn(0, 0);
  for (int i = 0; i < 64; ++i) {
    sum = __hadd2(sum, __floats2half2_rn(1, 1023 * wrong + 1));  // Overflows.
  }
  out[threadIdx.x] = __high2float(sum);
}

__global__ void atomic_sum(half* out, int wrong) { atomicAdd(out, half(4095 * wrong + 1)); }

__global__ void through_calls(int* out, int wrong) {
  atomicAdd(out + offset_by_call(wrong * 32768, blockDim.x * 2048), 1);
}
}
