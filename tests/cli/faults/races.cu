// Each kernel is right if `right` is set. The comment with its name marks one side of its race.

#include <cuda_pipeline.h>

__global__ void lost_update(int* out, int* scratch, int right) {
  if (right) {
    atomicAdd(scratch, 1);
  } else {
    *scratch += 1;  // lost_update
  }
}

__global__ void within_warp(int* out, int* scratch, int right) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (right) {
    __syncwarp();
  }
  out[blockIdx.x * 64 + threadIdx.x] = tile[threadIdx.x ^ 1];  // within_warp
}

__global__ void last_block(int* out, int* scratch, int right) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    out[blockIdx.x] = blockIdx.x;
    if (right) {
      __threadfence();
    }
    is_last = atomicAdd(scratch, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) {
    out[8 + threadIdx.x] = out[threadIdx.x % 2];  // last_block
  }
}

__global__ void narrow_scope(int* out, int* scratch, int right) {
  if (right) {
    atomicAdd(scratch, 1);
  } else {
    atomicAdd_block(scratch, 1);  // narrow_scope
  }
}

__global__ void lock(int* out, int* scratch, int right) {
  while (atomicCAS(scratch, 0, 1) != 0) {
  }
  if (right) {
    __threadfence();
  }
  scratch[1] += 1;  // lock
  if (right) {
    __threadfence();
  }
  atomicExch(scratch, 0);
}

__global__ void unset_counter(int* out, int* scratch, int right) {
  __shared__ int count;
  if (threadIdx.x == 0) {
    count = 0;
  }
  if (right) {
    __syncthreads();
  }
  out[blockIdx.x * 64 + threadIdx.x] = atomicAdd(&count, 1);  // unset_counter
}

__global__ void neighbouring_bytes(int* out, int* scratch, int right) {
  char* bytes = reinterpret_cast<char*>(out) + 64 * blockIdx.x;
  bytes[right ? threadIdx.x : threadIdx.x / 2] = threadIdx.x;  // neighbouring_bytes
}

__global__ void same_value(int* out, int* scratch, int right) {
  *scratch = right ? 1 : blockIdx.x;  // same_value
}

__global__ void in_place(int* out, int* scratch, int right) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  out[i] = out[right ? i : (i + 64) % 128] + 1;  // in_place
}

__global__ void copy_not_awaited(int* out, int* scratch, int right) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], scratch, 4);
  __pipeline_commit();
  if (right) {
    __pipeline_wait_prior(0);
  }
  __syncthreads();
  out[blockIdx.x * 64 + threadIdx.x] = tile[threadIdx.x ^ 32];  // copy_not_awaited
}
