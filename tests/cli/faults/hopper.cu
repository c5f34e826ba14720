// Each kernel is right if `right` is set. The comment with its name marks one side of its race.

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

__device__ unsigned shared_address(const void* place) { return __cvta_generic_to_shared(place); }

__device__ void start_mbarrier(unsigned long long* barrier, int count) {
  if (threadIdx.x == 0) {
    PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count));
  }
  __syncthreads();
}

__device__ void arrive_relaxed_and_wait(unsigned long long* barrier) {
  PTX("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];" ::"r"(shared_address(barrier)));
  for (int has_ended = 0; has_ended == 0;) {
    PTX("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
        : "=r"(has_ended) : "r"(shared_address(barrier)));
  }
}

__global__ void relaxed_mbarrier(int* out, int* scratch, int right) {
  __shared__ unsigned long long barrier;
  __shared__ int tile[128];
  start_mbarrier(&barrier, 128);
  tile[threadIdx.x] = threadIdx.x;  // relaxed_mbarrier
  if (right) {
    __threadfence_block();
  }
  arrive_relaxed_and_wait(&barrier);
  out[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void relaxed_after_reads(int* out, int* scratch, int right) {
  __shared__ unsigned long long barrier;
  __shared__ int tile[128];
  tile[threadIdx.x] = threadIdx.x;
  start_mbarrier(&barrier, 128);
  out[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x];
  if (right) {
    arrive_relaxed_and_wait(&barrier);
  }
  tile[threadIdx.x] = 0;  // relaxed_after_reads
}

__global__ void __cluster_dims__(2) relaxed_cluster_barrier(int* out, int* scratch, int right) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  out[i] = i;  // relaxed_cluster_barrier
  if (right) {
    PTX("fence.acq_rel.cluster;" ::);
  }
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  atomicAdd(scratch, out[255 - i]);
}

__device__ void store_in_bulk(int* to, int* tile) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;" ::
          "l"(to),
      "r"(shared_address(tile)));
}

__global__ void only_reads_awaited(int* out, int* scratch, int right) {
  __shared__ alignas(16) int tile[4];
  if (threadIdx.x == 0) {
    tile[0] = tile[1] = tile[2] = tile[3] = 1;
    PTX("fence.proxy.async;" ::);
    store_in_bulk(out + blockIdx.x * 4, tile);
    PTX("cp.async.bulk.wait_group.read 0;" ::);
    tile[0] = 2;
    if (right) {
      PTX("cp.async.bulk.wait_group 0;" ::);
    }
    atomicAdd(scratch, out[blockIdx.x * 4]);  // only_reads_awaited
  }
}

__global__ void no_proxy_fence(int* out, int* scratch, int right) {
  __shared__ alignas(16) int tile[128];
  tile[threadIdx.x] = threadIdx.x;  // no_proxy_fence
  if (right) {
    PTX("fence.proxy.async.shared::cta;" ::);
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    store_in_bulk(out + blockIdx.x * 4, tile);
    PTX("cp.async.bulk.wait_group 0;" ::);
  }
}

// After the wait one thread may overwrite what the product read, but it has seen no one's stores.
__global__ void product_wait_is_no_barrier(int* out, int* scratch, int right) {
  __shared__ alignas(128) int operand[128];
  __shared__ int tile[128];
  operand[threadIdx.x] = 0;
  PTX("fence.proxy.async;" ::);
  __syncthreads();
  tile[threadIdx.x] = threadIdx.x;  // product_wait_is_no_barrier
  const unsigned long long descriptor = shared_address(operand) >> 4 | 8 << 16;
  float sums[4] = {};
  PTX("wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%5, %5, %5, %5}, %4,"
      "1, 1, 1, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : "+f"(
          sums[0]),
      "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "l"(descriptor), "r"(*scratch));
  if (threadIdx.x == 0) {
    operand[0] = 1;
  }
  if (right) {
    __syncthreads();
  }
  out[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x] + sums[0];
}
