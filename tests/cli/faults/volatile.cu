// Each kernel is right if `right` is set. The comment with its name marks one side of its race.

__global__ void across_warps(int* out, int* scratch, int right) {
  __shared__ volatile int sums[64];
  sums[threadIdx.x] = threadIdx.x;
  if (right) {
    __syncthreads();
  }
  out[blockIdx.x * 64 + threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x ^ 32];  // across_warps
}

__global__ void within_warp(int* out, int* scratch, int right) {
  __shared__ volatile float sums[64];
  sums[threadIdx.x] = threadIdx.x;
  __syncthreads();
  for (int step = 16; step != 0; step /= 2) {
    if (threadIdx.x < step) {
      sums[threadIdx.x] += sums[threadIdx.x + step];  // within_warp
    }
    if (right) {
      __syncwarp();
    }
  }
  if (threadIdx.x == 0 && sums[0] > 0) {
    out[blockIdx.x] = 1;
  }
}

__global__ void unrolled(int* out, int* scratch, int right) {
  __shared__ volatile int sums[64];
  const int t = threadIdx.x;
  sums[t] = t;
  __syncthreads();
  const int distance = right ? 0 : 1;
  if (t < 32) {
    sums[t] += sums[t + 32];  // unrolled
    sums[t] += sums[t + 16 * distance];
    sums[t] += sums[t + 8 * distance];
    sums[t] += sums[t + 4 * distance];
  }
}

__global__ void no_fence_before_count(volatile int* out, int* scratch, int right) {
  if (threadIdx.x == 0) {
    out[blockIdx.x] = blockIdx.x;  // no_fence_before_count
    if (right) {
      __threadfence();
    }
    if (atomicAdd(scratch, 1) == gridDim.x - 1) {
      out[8] = out[0] + out[1];
    }
  }
}

__global__ void no_fence_before_flag(int* out, int* scratch, int right) {
  __shared__ volatile int value, is_ready;
  is_ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) {
    value = 7;  // no_fence_before_flag
    if (right) {
      __threadfence_block();
    }
    is_ready = 1;
  } else if (threadIdx.x == 0) {
    while (is_ready == 0) {
    }
    out[blockIdx.x] = value;
  }
}

// The rest are always right.

__global__ void stops_once_found(int* out, volatile int* found, int right) {
  if (*found == 0) {
    out[blockIdx.x * 64 + threadIdx.x] = 1;
    *found = threadIdx.x + 1;
  }
}

__global__ void one_looks_for_all(int* out, volatile int* found, int right) {
  __shared__ int is_found;
  if (threadIdx.x == 0) {
    is_found = *found;
  }
  __syncthreads();
  if (is_found == 0) {
    *found = 1;
  }
}

__global__ void flag_and_value_in_one_word(int* out, volatile int* words, int right) {
  if (threadIdx.x == 0) {
    int word = 1;
    while (blockIdx.x != 0 && ((word = words[blockIdx.x - 1]) & 1) == 0) {
    }
    out[blockIdx.x] = word >> 1;
    words[blockIdx.x] = word + 2;
  }
}

__global__ void flag_read_once_seen(int* out, volatile int* flag, int right) {
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    *flag = 5;
  }
  while (threadIdx.x == 32 && *flag == 0) {
  }
  out[blockIdx.x * 64 + threadIdx.x] = threadIdx.x == 32 ? *flag : 0;
}

__global__ void all_store_the_same(int* out, int* scratch, int right) {
  __shared__ volatile int size;
  size = gridDim.x;
  out[blockIdx.x * 64 + threadIdx.x] = size;
}
