// libcu++'s barriers, pipelines, atomics and semaphores. Blocks have 128 threads.

#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
using BlockBarrier = cuda::barrier<cuda::thread_scope_block>;

/// The first copy becomes a bulk copy, and the second a cp.async. One warp then drops out.
__global__ void copy_with_barrier(const int* in, int* out) {
  __shared__ alignas(16) int tiles[2][128];
  __shared__ BlockBarrier barrier;
  const cg::thread_block block = cg::this_thread_block();
  const int t = threadIdx.x;
  const int start = blockIdx.x * 128;
  if (t == 0) {
    init(&barrier, 128);
  }
  block.sync();
  cuda::memcpy_async(block, tiles[0], in + start, cuda::aligned_size_t<16>(512), barrier);
  cuda::memcpy_async(&tiles[1][t], in + start + t + 1, sizeof(int), barrier);
  barrier.arrive_and_wait();
  const int product = tiles[0][127 - t] * tiles[1][127 - t];
  barrier.arrive_and_wait();
  tiles[0][t] = product;
  if (t >= 96) {
    barrier.arrive_and_drop();
    return;
  }
  BlockBarrier::arrival_token token = barrier.arrive();
  barrier.wait(cuda::std::move(token));
  out[blockIdx.x * 96 + t] = tiles[0][t + 32];
  barrier.arrive_and_wait();
}

/// Half of the block fetches rows of 64, and the other half sums their columns.
__global__ void produce_and_consume(const int* in, int rows, int* out) {
  __shared__ int stages[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const bool produces = threadIdx.x < 64;
  auto pipeline =
      cuda::make_pipeline(cg::this_thread_block(), &state,
                          produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  const int column = threadIdx.x % 64;
  int sum = 0;
  for (int row = 0; row < rows; ++row) {
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[row % 2][column], in + row * 64 + column, sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      sum += stages[row % 2][column];
      pipeline.consumer_release();
    }
  }
  if (!produces) {
    out[column] = sum;
  }
}

/// Each block waits for the total of those after it.
__global__ void hand_down(const int* in, int* is_ready, int* totals) {
  __shared__ int sum;
  using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
  if (threadIdx.x == 0) {
    sum = 0;
  }
  __syncthreads();
  cuda::atomic_ref<int, cuda::thread_scope_block>(sum).fetch_add(in[blockIdx.x * 128 + threadIdx.x],
                                                                 cuda::memory_order_relaxed);
  __syncthreads();
  if (threadIdx.x == 0) {
    int total = sum;
    if (blockIdx.x + 1 < gridDim.x) {
      Flag(is_ready[blockIdx.x + 1]).wait(0, cuda::memory_order_acquire);
      total += totals[blockIdx.x + 1];
    }
    totals[blockIdx.x] = total;
    Flag(is_ready[blockIdx.x]).store(1, cuda::memory_order_release);
  }
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn(1);

/// A float's maximum and a short's sum are loops of compare and swap.
__global__ void take_turns(const int* in, int* guarded_sum, float* maximum, short* short_sums) {
  const int value = in[blockIdx.x * 128 + threadIdx.x];
  cuda::atomic_ref<float, cuda::thread_scope_device>(*maximum).fetch_max(value);
  cuda::atomic_ref<short, cuda::thread_scope_device>(short_sums[threadIdx.x % 2]) += value;
  if (threadIdx.x % 16 == 0) {
    turn.acquire();
    *guarded_sum += value;
    turn.release();
  }
}
