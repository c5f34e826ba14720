// The kernels behind CUB's device-wide algorithms. The spec launches them as CUB's host code would.

#include <cub/version.cuh>
#if CUB_VERSION / 100 != 3000
#error These kernels are internal, and are named as in CUB 3.0.
#endif

// The merge sort calls these, which NVRTC does not declare.
__device__ void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;"); }
__device__ void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;");
}

#include <cub/device/dispatch/kernels/merge_sort.cuh>
#include <cub/device/dispatch/kernels/radix_sort.cuh>
#include <cub/device/dispatch/kernels/reduce.cuh>
#include <cub/device/dispatch/kernels/scan.cuh>

using namespace cub;
using Less = cuda::std::less<int>;
using Plus = cuda::std::plus<int>;

/// Tiles are small, so that few elements make many of them: 128 threads with 3 elements each.
struct Small {
  struct ActivePolicy {
    using SingleTilePolicy =
        AgentReducePolicy<128, 4, int, 4, BLOCK_REDUCE_WARP_REDUCTIONS, LOAD_LDG>;
    using ScanPolicyT = AgentScanPolicy<128, 3, int, BLOCK_LOAD_WARP_TRANSPOSE, LOAD_DEFAULT,
                                        BLOCK_STORE_WARP_TRANSPOSE, BLOCK_SCAN_WARP_SCANS>;
    using MergeSortPolicy = AgentMergeSortPolicy<128, 3, BLOCK_LOAD_WARP_TRANSPOSE, LOAD_LDG,
                                                 BLOCK_STORE_WARP_TRANSPOSE>;
    using HistogramPolicy = AgentRadixSortHistogramPolicy<128, 3, 1, int, 8>;
    using ExclusiveSumPolicy = AgentRadixSortExclusiveSumPolicy<128, 8>;
    using OnesweepPolicy =
        AgentRadixSortOnesweepPolicy<128, 3, int, 1, RADIX_RANK_MATCH_EARLY_COUNTS_ANY,
                                     BLOCK_SCAN_RAKING_MEMOIZE, RADIX_SORT_STORE_DIRECT, 8>;
  };
};

/// Keeps the odd keys, finding each tile's place by looking back at those before it.
__global__ void __launch_bounds__(128)
    select_odd(const int* in, int count, ScanTileState<int> tiles, int* out) {
  using LookBack = TilePrefixCallbackOp<int, Plus, ScanTileState<int>>;
  using Scan = BlockScan<int, 128>;
  __shared__ LookBack::TempStorage look_back_storage;
  const int start = blockIdx.x * 384;
  int keys[3];
  LoadDirectBlocked(threadIdx.x, in + start, keys, count - start, 0);
  int places[3] = {keys[0] & 1, keys[1] & 1, keys[2] & 1};
  if (blockIdx.x == 0) {
    int total;
    Scan().ExclusiveSum(places, places, total);
    if (threadIdx.x == 0) {
      tiles.SetInclusive(0, total);
    }
  } else {
    LookBack look_back(tiles, look_back_storage, Plus{});
    Scan().ExclusiveSum(places, places, look_back);
  }
  for (int i = 0; i < 3; ++i) {
    if ((keys[i] & 1) != 0) {
      out[places[i]] = keys[i];
    }
  }
}
