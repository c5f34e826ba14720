// Each kernel is right if `right` is set. The comment with its name marks where it is reported.

__global__ void read_beside_equal_stores(int* out, int* scratch, int right) {
  __shared__ int flag;
  flag = 0;
  __syncthreads();
  if (threadIdx.x == 3 || threadIdx.x == 4) {
    flag = 1;  // read_beside_equal_stores
  }
  if (threadIdx.x == (right ? 3 : 9)) {
    out[blockIdx.x] = *static_cast<volatile int*>(&flag);
  }
}

__global__ void each_warp_stores_the_same(int* out, int* scratch, int right) {
  __shared__ int size;
  if (threadIdx.x % 32 == 0) {
    size = gridDim.x;  // each_warp_stores_the_same
  }
  if (right) {
    __syncwarp();
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = *static_cast<volatile int*>(&size);
}

// Warps 0 to 3 read, and the last waits for all of them or for all but one.
__global__ void one_reader_of_many(int* out, int* scratch, int right) {
  __shared__ int tile[32];
  const int warp = threadIdx.x / 32;
  const int count = right ? 128 : 96;
  if (warp == 0) {
    tile[threadIdx.x] = threadIdx.x;
  }
  __syncthreads();
  out[blockIdx.x * 128 + threadIdx.x] = tile[threadIdx.x % 32];
  if (right || warp != 1) {
    asm volatile("bar.sync 1, %0;" ::"r"(count) : "memory");
  }
  if (warp == 3) {
    tile[threadIdx.x % 32] = 0;  // one_reader_of_many
  }
}

__global__ void store_after_arrival(int* out, int* scratch, int right) {
  __shared__ int tile[64];
  if (threadIdx.x >= 64) {
    asm volatile("bar.sync 1, 128;" ::: "memory");
    out[blockIdx.x * 128 + threadIdx.x] = tile[threadIdx.x - 64];  // store_after_arrival
    return;
  }
  tile[threadIdx.x] = 1;
  asm volatile("bar.arrive 1, 128;" ::: "memory");
  if (!right) {
    tile[threadIdx.x] = 2;
  }
}

__global__ void no_fence_before_unlock(int* out, int* lock, int right) {
  if (threadIdx.x == 0) {
    while (atomicCAS(lock, 0, 1) != 0) {
    }
    out[0] += 1;  // no_fence_before_unlock
    out[1] += out[0];
    lock[1] = out[1];
    if (right) {
      __threadfence();
    }
    atomicExch(lock, 0);
  }
}

__global__ void halo(int* out, int* scratch, int right) {
  __shared__ int tile[130], weights[3];
  const int x = threadIdx.x + 1;
  tile[x] = x;  // halo
  if (x == 1) {
    tile[0] = *scratch;
  }
  if (x == 128) {
    tile[129] = *scratch;
  }
  if (x <= 3) {
    weights[x - 1] = x;
  }
  if (right) {
    __syncthreads();
  }
  int sum = tile[x - 1] * weights[0];
  sum += tile[x] * weights[1];
  sum += tile[(x + 1 + 64) % 130] * weights[2];
  out[blockIdx.x * 128 + threadIdx.x] = sum;
}

__global__ void two_barriers_missing(int* out, int* scratch, int right) {
  __shared__ int first[128], second[128];
  first[threadIdx.x] = threadIdx.x;
  if (right) {
    __syncthreads();
  }
  second[threadIdx.x] = first[127 - threadIdx.x];
  if (right) {
    __syncthreads();
  }
  out[blockIdx.x * 128 + threadIdx.x] = second[127 - threadIdx.x];
}

__global__ void early_exit_with_a_store(int* out, int* scratch, int right) {
  __shared__ int tile[128];
  int* own = out + blockIdx.x * 128;
  if (threadIdx.x >= 50) {
    own[threadIdx.x] = *scratch;
    return;
  }
  tile[threadIdx.x] = *scratch;
  __syncthreads();
  own[threadIdx.x] = tile[49 - threadIdx.x];
}

__global__ void skipped_before_a_reload(int* out, int* scratch, int right) {
  __shared__ int tile[128];
  tile[threadIdx.x] = *scratch;
  if (threadIdx.x < 40 + 100 * right) {
    __syncthreads();  // skipped_before_a_reload
  }
  out[blockIdx.x * 128 + threadIdx.x] = tile[threadIdx.x];
}

__global__ void one_barrier_too_many(int* out, int* scratch, int right) {
  if (threadIdx.x < 32 + 100 * right) {
    __syncthreads();
  }
  atomicAdd(scratch, 1);
  __syncthreads();  // one_barrier_too_many
  out[blockIdx.x * 128 + threadIdx.x] = 1;
}

__global__ void uneven_loop(int* out, int* scratch, int right) {
  int sum = 0;
  for (int i = threadIdx.x; i < (right ? 256 : 200) + *scratch; i += 128) {
    __syncthreads();  // uneven_loop
    sum += i * i;
  }
  out[blockIdx.x * 128 + threadIdx.x] = sum;
}

__global__ void lock_kept_by_swap(int* out, int* lock, int right) {
  if (threadIdx.x < 4) {
    while (atomicCAS(lock, 0, 1) != 0) {
    }
    if (right || threadIdx.x != 1) {
      atomicExch(lock, 0);
    }
  }
}

__global__ void lock_kept_by_exchange(int* out, int* lock, int right) {
  if (threadIdx.x % 32 == 1) {
    while (atomicExch(lock, 1) != 0) {
    }
    if (right || threadIdx.x != 1) {
      atomicExch(lock, 0);
    }
  }
}
