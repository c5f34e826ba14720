// Cooperative groups, from part of a warp to the whole grid. Blocks have 128 threads.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>

namespace cg = cooperative_groups;

__global__ void in_tiles(const int* in, int* sums, float* maxima, int* scans, int* wide_sums) {
  __shared__ cg::block_tile_memory<128> memory;
  const cg::thread_block block = cg::this_thread_block(memory);
  const int t = cg::this_grid().thread_rank();
  sums[t] = cg::reduce(cg::tiled_partition<32>(block), in[t], cg::plus<int>());
  maxima[t] = cg::reduce(cg::tiled_partition<4>(block), in[t] * 0.5F, cg::greater<float>());
  scans[t] = cg::inclusive_scan(cg::tiled_partition<16>(block), in[t]);
  wide_sums[t] = cg::reduce(cg::tiled_partition<64>(block), in[t], cg::plus<int>());
}

__global__ void in_partitions(const int* in, int* label_sums, int* sign_ranks, int* odd_total) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int t = cg::this_grid().thread_rank();
  const cg::coalesced_group labelled = cg::labeled_partition(warp, in[t] & 3);
  label_sums[t] = cg::reduce(labelled, in[t], cg::plus<int>());
  sign_ranks[t] = cg::exclusive_scan(cg::binary_partition(warp, in[t] < 0), 1);
  if (in[t] % 2 != 0) {
    const cg::coalesced_group active = cg::coalesced_threads();
    const long long sum = cg::reduce(active, in[t] + 0LL, cg::plus<long long>());
    cg::invoke_one(active, [&] { atomicAdd(odd_total, static_cast<int>(sum)); });
  }
}

/// The second copy is neither aligned nor a whole number of rounds.
__global__ void copy_ahead(const int* in, int* out) {
  __shared__ alignas(16) int stages[2][128];
  const cg::thread_block block = cg::this_thread_block();
  const int start = blockIdx.x * 128;
  cg::memcpy_async(block, stages[0], in + start, cuda::aligned_size_t<16>(sizeof(stages[0])));
  cg::memcpy_async(block, stages[1], in + start + 1, 77 * sizeof(int));
  cg::wait_prior<1>(block);
  const int mirrored = stages[0][127 - threadIdx.x];
  cg::wait(block);
  out[start + threadIdx.x] = mirrored + stages[1][threadIdx.x % 77];
}

__global__ void across_grid(const int* in, int* out) {
  const cg::grid_group grid = cg::this_grid();
  const int t = grid.thread_rank();
  int value = in[t];
  for (int round = 0; round < 3; ++round) {
    out[t] = value;
    grid.sync();
    value += out[(t + 200) % grid.size()];
    grid.sync();
  }
  out[t] = value;
}

/// A histogram whose 16 bins for each block are spread over the cluster.
__global__ void __cluster_dims__(3) across_cluster(const int* in, int* out) {
  __shared__ int bins[16];
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x < 16) {
    bins[threadIdx.x] = 0;
  }
  cluster.sync();
  const int bin = abs(in[cg::this_grid().thread_rank()]) % 48;
  atomicAdd(cluster.map_shared_rank(bins, bin / 16) + bin % 16, 1);
  cluster.sync();
  if (threadIdx.x < 16) {
    const int mirrored = cluster.num_blocks() - 1 - cluster.block_rank();
    out[blockIdx.x * 16 + threadIdx.x] = cluster.map_shared_rank(bins, mirrored)[threadIdx.x];
  }
  cluster.sync();
}
