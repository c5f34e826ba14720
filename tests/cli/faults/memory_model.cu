// Each kernel races unless RIGHT is 1. A comment with its name marks a line of the race.

#define KERNEL(name) extern "C" __global__ void name(int* out, const int* in)
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

__device__ unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

__device__ void cluster_barrier() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }
__device__ void proxy_fence() { PTX("fence.proxy.async;" ::); }

struct Mbarrier {
  __device__ void start(int count) {
    if (threadIdx.x == 0) {
      PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count));
    }
  }
  __device__ void arrive() {
    PTX("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)));
  }
  __device__ void wait(int parity) {
    PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], %1;"
        "@!p bra again; }" ::"r"(shared_address(this)),
        "r"(parity));
  }
  __device__ void fetch(int* to, const int* from) {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], 128, "
        "[%0];" ::"r"(shared_address(this)),
        "r"(shared_address(to)), "l"(from));
  }

  unsigned long long state;
};

__device__ void send(int* to, const int* from, bool waits = true) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;" ::"l"(to),
      "r"(shared_address(from)));
  if (waits) {
    PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::);
  }
}

KERNEL(fence_of_other_space) {
  __shared__ alignas(16) int tile[128];
  tile[threadIdx.x] = in[threadIdx.x];  // fence_of_other_space
#if RIGHT
  PTX("fence.proxy.async.shared::cta;" ::);
#else
  PTX("fence.proxy.async.global;" ::);
#endif
  __syncthreads();
  if (threadIdx.x == 0) {
    send(out, tile);
  }
}

KERNEL(fence_by_other_warp) {
  __shared__ alignas(16) int tile[128];
  tile[threadIdx.x] = in[threadIdx.x];  // fence_by_other_warp
  __syncthreads();
  if (threadIdx.x == (RIGHT ? 64 : 0)) {
    proxy_fence();
  }
  if (threadIdx.x == 64) {
    send(out, tile);
  }
}

KERNEL(global_store_then_copy) {
  __shared__ alignas(16) int tile[32];
  __shared__ Mbarrier full;
  full.start(1);
  out[threadIdx.x] = in[threadIdx.x];  // global_store_then_copy
  if (RIGHT) {
    proxy_fence();
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    full.fetch(tile, out);
  }
  full.wait(0);
  out[128 + threadIdx.x] = tile[threadIdx.x % 32];
}

KERNEL(cleared_then_copied) {
  __shared__ alignas(16) int tile[128];
  __shared__ Mbarrier full;
  full.start(1);
  tile[threadIdx.x] = 0;  // cleared_then_copied
  if (RIGHT) {
    proxy_fence();
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    full.fetch(tile, in);
  }
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

template <typename Consume>
__device__ void pipeline(const int* in, Consume consume) {
  __shared__ alignas(16) int stage[32];
  __shared__ Mbarrier full, empty;
  full.start(1);
  empty.start(32);
  __syncthreads();
  for (int k = 0; k < 2; ++k) {
    if (threadIdx.x == 32) {
      if (k != 0) {
        empty.wait(0);
      }
      full.fetch(stage, in + 32 * k);
    } else if (threadIdx.x < 32) {
      full.wait(k);
      consume(stage, empty, 32 * k + threadIdx.x);
    }
  }
}

KERNEL(released_in_flight) {
  pipeline(in, [&](const int* stage, Mbarrier& empty, int i) {
    const int value = stage[threadIdx.x];  // released_in_flight
    if (RIGHT) {
      proxy_fence();
    }
    empty.arrive();
    out[i] = value;
  });
}

KERNEL(released_after_use) {
  pipeline(in, [&](const int* stage, Mbarrier& empty, int i) {
    out[i] = stage[threadIdx.x];
    empty.arrive();
  });
}

KERNEL(cached_after_store) {
  out[threadIdx.x] = in[threadIdx.x];  // cached_after_store
  __syncthreads();
  const int* other = out + (threadIdx.x + 1) % 128;
  out[128 + threadIdx.x] = RIGHT ? *other : __ldg(other);
}

KERNEL(volatile_cursor) {
#if RIGHT
  const int place = atomicAdd(out, 1);
#else
  volatile int* cursor = out;
  const int place = *cursor;  // volatile_cursor
  *cursor = place + 1;
#endif
  out[1 + place] = in[blockIdx.x];
}

KERNEL(volatile_lock) {
  volatile int* lock = out;
#if RIGHT
  while (atomicCAS(out, 0, 1) != 0) {
  }
#else
  while (*lock != 0) {
  }
  *lock = 1;  // volatile_lock
#endif
  __threadfence();
  out[1] += in[blockIdx.x];
  __threadfence();
  *lock = 0;
}

KERNEL(part_of_vector) {
  int first, second;
  if (threadIdx.x == 0) {
    PTX("ld.v2.b32 {%0, %1}, [%2];" : "=r"(first), "=r"(second) : "l"(out));  // part_of_vector
    out[8] = RIGHT ? first : second;
  } else if (threadIdx.x == 32) {
    out[1] = in[0];
  }
}

KERNEL(free_beside_reader) {
  __shared__ int* table;
  if (threadIdx.x == 0) {
    table = static_cast<int*>(malloc(sizeof(int)));
    *table = in[0];
  }
  __syncthreads();
  if (threadIdx.x == 127) {
    *out = *static_cast<volatile int*>(table);
  }
  if (RIGHT) {
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    free(table);  // free_beside_reader
  }
}

KERNEL(push_before_start) {
  __shared__ int slot;
  if (RIGHT) {
    cluster_barrier();
  }
  if (threadIdx.x == 0 && blockIdx.x == 1) {
    *static_cast<int*>(__cluster_map_shared_rank(&slot, 0)) = in[0];  // push_before_start
  }
  cluster_barrier();
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    *out = slot;
  }
}

KERNEL(push_before_exit) {
  __shared__ int slot;
  cluster_barrier();
  if (threadIdx.x == 127 && blockIdx.x == 1) {
    *static_cast<volatile int*>(__cluster_map_shared_rank(&slot, 0)) = in[0];  // push_before_exit
  }
  if (RIGHT) {
    cluster_barrier();
  }
}

KERNEL(narrow_remote_arrival) {
  __shared__ int slot;
  __shared__ Mbarrier full;
  full.start(1);
  cluster_barrier();
  if (threadIdx.x == 0 && blockIdx.x == 1) {
    *static_cast<int*>(__cluster_map_shared_rank(&slot, 0)) = in[0];  // narrow_remote_arrival
    const void* remote = __cluster_map_shared_rank(&full, 0);
#if RIGHT
    PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(
        shared_address(remote)));
#else
    PTX("mbarrier.arrive.release.cta.shared::cluster.b64 _, [%0];" ::"r"(shared_address(remote)));
#endif
  } else if (threadIdx.x == 0) {
    full.wait(0);
    *out = slot;
  }
  cluster_barrier();
}

KERNEL(late_mbarrier) {
  __shared__ Mbarrier done;
  if (RIGHT) {
    PTX("fence.mbarrier_init.release.cluster;" ::);
  }
  done.start(1);
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  if (threadIdx.x == 0 && blockIdx.x == 1) {
    PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(
        shared_address(__cluster_map_shared_rank(&done, 0))));
  }
  cluster_barrier();
}

KERNEL(relaxed_wait) {
  __shared__ int slot;
  __shared__ Mbarrier full;
  full.start(1);
  __syncthreads();
  if (threadIdx.x == 0) {
    slot = in[0];  // relaxed_wait
    full.arrive();
  } else if (threadIdx.x == 32) {
    PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [%0], 0;"
        "@!p bra again; }" ::"r"(shared_address(&full)));
    if (RIGHT) {
      __threadfence_block();
    }
    *out = slot;
  }
}

// As Triton does with a tile smaller than its block, every warp loads what the first one updates.
KERNEL(used_by_duplicates) {
  int* place = out + threadIdx.x % 32;
  int value;
  PTX("ld.b32 %0, [%1];" : "=r"(value) : "l"(place));  // used_by_duplicates
  if (threadIdx.x < 32) {
    *place = 3 * value + 1;
  }
  if (!RIGHT && threadIdx.x == 100) {
    out[200] = value;
  }
}

KERNEL(sums_in_flight) {
  __shared__ alignas(128) int ones[512];
  for (int i = threadIdx.x; i < 512; i += 128) {
    ones[i] = 0x3C003C00;
  }
  proxy_fence();
  __syncthreads();
  const unsigned long long matrix = shared_address(ones) >> 4 | 8ull << 16 | 16ull << 32;
  float sums[2][4] = {};
  for (auto& d : sums) {
    PTX("wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 0, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;" : "+f"(d[0]),
        "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(matrix));
  }
  PTX("wgmma.wait_group.sync.aligned 1;" : "+f"(sums[0][0]), "+f"(sums[1][0]) :);
  out[threadIdx.x] = sums[RIGHT ? 0 : 1][0];  // sums_in_flight
  PTX("wgmma.wait_group.sync.aligned 0;" ::);
}

/// Multiplies A, of which each register holds `a`, by a matrix of ones.
struct Product {
  __device__ Product() {
    __shared__ alignas(128) int ones[128];
    ones[threadIdx.x] = 0x3C003C00;
    proxy_fence();
    __syncthreads();
    matrix = shared_address(ones) >> 4 | 8ull << 16 | 16ull << 32;
  }
  __device__ void start(int a) {
    PTX("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
        "{%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "l"(matrix));
  }
  template <int pending>
  __device__ void wait() {
    PTX("wgmma.wait_group.sync.aligned %1;" : "+f"(d[0]) : "n"(pending));
  }

  unsigned long long matrix;
  float d[4] = {};
};

KERNEL(sums_overwritten) {
  Product product;
  product.start(in[0]);
  product.wait<RIGHT ? 0 : 1>();
  PTX("mov.f32 %0, 1.0;" : "+f"(product.d[0]) :);  // sums_overwritten
  product.wait<0>();
  out[threadIdx.x] = product.d[0];
}

KERNEL(factor_overwritten) {
  Product product;
#pragma unroll 1
  for (int i = 0; i < in[2]; ++i) {
    product.start(in[i]);  // factor_overwritten
    product.wait<RIGHT ? 0 : 1>();
  }
  product.wait<0>();
  out[threadIdx.x] = product.d[0];
}

KERNEL(equal_stores) {
  __shared__ int found;
  found = in[0];
  __syncthreads();
  if (blockIdx.x == 0) {
    out[threadIdx.x] = found;
  }
}

KERNEL(first_guess) {
  int old = *out;
  for (int assumed = old + 1; assumed != old;) {
    assumed = old;
    old = atomicCAS(out, assumed, assumed + in[threadIdx.x]);
  }
}

KERNEL(plain_flag) {
  if (threadIdx.x == 32) {
    out[1] = in[0];
    if (RIGHT) {
      __threadfence();
    }
    out[0] = 1;  // plain_flag
  } else if (threadIdx.x == 0) {
    while (*static_cast<volatile int*>(out) == 0) {
    }
    __threadfence();
    out[2] = out[1];
  }
}

KERNEL(payload_after_flag) {
  volatile int* flag = out;
  if (threadIdx.x == 32) {
    out[1] = RIGHT ? in[0] : out[1];
    __threadfence();
    *flag = 1;
    if (!RIGHT) {
      __threadfence();
      out[1] = 1;  // payload_after_flag
    }
  } else if (threadIdx.x == 0) {
    while (*flag == 0) {
    }
    __threadfence();
    out[2] = in[flag[1]];
  }
}

KERNEL(exit_during_copy) {
  __shared__ alignas(16) int tile[128];
  tile[threadIdx.x] = in[threadIdx.x];
  proxy_fence();
  __syncthreads();
  if (threadIdx.x == 0) {
    send(out, tile, false);
  }
}

KERNEL(volatile_maximum) {
  __shared__ volatile int best[64];
  const int lane = threadIdx.x;
  best[lane] = in[lane];
  best[lane + 32] = in[lane + 32];
  __syncwarp();
  for (int step = 32; step != 0; step /= 2) {
    if (lane < step && best[lane + step] > best[lane]) {
      best[lane] = best[lane + step];  // volatile_maximum
    }
    if (RIGHT) {
      __syncwarp();
    }
  }
  if (lane == 0) {
    *out = best[0];
  }
}
