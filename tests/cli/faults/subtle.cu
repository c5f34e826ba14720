// Kernels that are right unless `wrong` is set, in ways that a checker can easily mistake.

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__global__ void barrier_beside_recursion(int* out, int* count, int wrong) {
  if (!wrong || threadIdx.x < 32) {
    __syncthreads();
  }
  out[blockIdx.x * 64 + threadIdx.x] = fibonacci(threadIdx.x % 6);
}

__global__ void last_block_resets(int* out, int* count, int wrong) {
  if (threadIdx.x == 0 && (atomicAdd(count, 1) == gridDim.x - 1 || wrong)) {
    *count = 0;
  }
}

__global__ void many_allocations(int* out, int* count, int wrong) {
  volatile int* own = static_cast<int*>(malloc(16));
  own[3 + wrong] = 1;
  free(const_cast<int*>(own));
}
