// CUB's block and warp algorithms. Each block takes a tile, and the last tile is partial.

#include <cub/cub.cuh>

constexpr int threads = 96;
constexpr int items = 5;
constexpr int tile_size = threads * items;
constexpr int greatest = 0x7FFFFFFF;

struct Less {
  __device__ bool operator()(int a, int b) const { return a < b; }
};

struct Larger {
  __device__ int operator()(int a, int b) const { return max(a, b); }
};

struct Differ {
  __device__ bool operator()(int a, int b) const { return a / 500 != b / 500; }
};

struct Tile {
  __device__ Tile(const int* in, int count, int padding)
      : start(blockIdx.x * tile_size), size(min(count - start, tile_size)) {
    cub::BlockLoad<int, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(in + start, keys,
                                                                               size, padding);
  }

  __device__ void store(int* out, int (&values)[items]) const {
    cub::BlockStore<int, threads, items, cub::BLOCK_STORE_TRANSPOSE>().Store(out + start, values,
                                                                             size);
  }

  int start;
  int size;
  int keys[items];
};

__global__ void reduce(const int* in, int count, int* sums, double* halves) {
  Tile tile(in, count, 0);
  const int sum = cub::BlockReduce<int, threads>().Sum(tile.keys);
  const double half =
      cub::BlockReduce<double, threads, cub::BLOCK_REDUCE_RAKING>().Sum(tile.keys[0] / 2.0, 70);
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = sum;
    halves[blockIdx.x] = half;
  }
}

template <cub::BlockScanAlgorithm algorithm>
__global__ void scan(const int* in, int count, int* out) {
  Tile tile(in, count, 0);
  cub::BlockScan<int, threads, algorithm>().InclusiveSum(tile.keys, tile.keys);
  tile.store(out, tile.keys);
}

__global__ void radix_sort(const int* in, int count, int* out) {
  Tile tile(in, count, greatest);
  int places[items];
  for (int i = 0; i < items; ++i) {
    places[i] = threadIdx.x * items + i;
  }
  cub::BlockRadixSort<int, threads, items, int>().Sort(tile.keys, places);
  tile.store(out, places);
}

__global__ void histogram(const int* in, int count, unsigned* out) {
  __shared__ unsigned bins[50];
  Tile tile(in, count, 0);
  for (int& key : tile.keys) {
    key = abs(key) % 50;
  }
  cub::BlockHistogram<int, threads, items, 50, cub::BLOCK_HISTO_SORT>().Histogram(tile.keys, bins);
  __syncthreads();
  cub::BlockHistogram<int, threads, items, 50, cub::BLOCK_HISTO_ATOMIC>().Composite(tile.keys,
                                                                                    bins);
  __syncthreads();
  if (threadIdx.x < 50) {
    atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
  }
}

__global__ void flag_heads(const int* in, int count, int* out) {
  Tile tile(in, count, 0);
  int flags[items];
  cub::BlockDiscontinuity<int, threads>().FlagHeads(flags, tile.keys, Differ{});
  tile.store(out, flags);
}

/// Of whole warps, of warps of 8 lanes, and of warps of 7, which go through shared memory.
__global__ void in_warps(const int* in, int* maxima, int* segments, int* sevens, int* sorted) {
  using Scan = cub::WarpScan<int, 8>;
  using Reduce = cub::WarpReduce<int>;
  using OddReduce = cub::WarpReduce<int, 7>;
  using Sort = cub::WarpMergeSort<int, 3>;
  __shared__ Scan::TempStorage scans[threads / 8];
  __shared__ Reduce::TempStorage reductions[threads / 32];
  __shared__ OddReduce::TempStorage odd_reductions[threads / 32];
  __shared__ Sort::TempStorage sorts[threads / 32];
  const int t = threadIdx.x;
  const int warp = t / 32;
  Scan(scans[t / 8]).InclusiveScan(in[t], maxima[t], Larger{});
  const int segment = Reduce(reductions[warp]).HeadSegmentedSum(in[t], t % 32 % 11 == 0);
  if (t % 32 % 11 == 0) {
    segments[warp * 3 + t % 32 / 11] = segment;
  }
  if (t % 32 < 7) {
    const int sum = OddReduce(odd_reductions[warp]).Sum(in[t]);
    if (t % 32 == 0) {
      sevens[warp] = sum;
    }
  }
  int keys[3];
  cub::LoadDirectBlocked(t, in, keys);
  Sort(sorts[warp]).Sort(keys, Less{});
  cub::StoreDirectBlocked(t, sorted, keys);
}
