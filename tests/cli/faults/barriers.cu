// Each kernel is right if `right` is set.

__global__ void skipped(int* out, int right) {
  if (right || threadIdx.x < 16) {
    __syncthreads();  // skipped
  }
  out[threadIdx.x] = 1;
}

__global__ void left_out_of_mask(int* out, int right) {
  out[threadIdx.x] = __ballot_sync(right ? ~0U : 0xFFFFU, 1);  // left_out_of_mask
}

__global__ void other_counts(int* out, int right) {
  const int count = right || threadIdx.x < 32 ? 64 : 32;
  asm volatile("bar.sync 1, %0;" ::"r"(count));  // other_counts
  out[threadIdx.x] = 1;
}

__global__ void early_exit(int* out, int count) {
  __shared__ int tile[64];
  if (threadIdx.x >= 40) {
    return;
  }
  tile[threadIdx.x] = count;
  __syncthreads();
  out[threadIdx.x] = tile[39 - threadIdx.x];
}
