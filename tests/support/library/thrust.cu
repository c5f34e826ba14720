// Thrust's algorithms, each run by one thread on its own row. NVRTC cannot compile Thrust.

#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

struct ByMagnitude {
  __device__ bool operator()(int a, int b) const { return abs(a) < abs(b); }
};

/// Both sorts take their temporary storage from the device's heap.
extern "C" __global__ void in_rows(int* keys, int* by_magnitude, int length, int* distinct,
                                   int* negative, int* sums) {
  int* row = keys + threadIdx.x * length;
  int* other = by_magnitude + threadIdx.x * length;
  thrust::inclusive_scan(thrust::seq, row, row + length, sums + threadIdx.x * length);
  thrust::copy(thrust::seq, row, row + length, other);
  thrust::stable_sort(thrust::seq, other, other + length, ByMagnitude{});
  thrust::sort(thrust::seq, row, row + length);
  negative[threadIdx.x] = thrust::lower_bound(thrust::seq, row, row + length, 0) - row;
  distinct[threadIdx.x] = thrust::unique_count(thrust::seq, row, row + length);
}
