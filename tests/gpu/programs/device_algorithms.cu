// CUB's and Thrust's device-wide algorithms, on a count that leaves their last tiles partial.

#include <algorithm>
#include <numeric>
#include <random>

#include <cub/cub.cuh>
#include <thrust/binary_search.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/inner_product.h>
#include <thrust/merge.h>
#include <thrust/reverse.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/transform.h>

#include "expect.cuh"

constexpr int count = 30011;
constexpr int key_limit = 1000;

struct IsOdd {
  __host__ __device__ bool operator()(int key) const { return key % 2 != 0; }
};

template <typename T>
T* zeros(int size = count) {
  return to_device(std::vector<T>(size));
}

/// An algorithm is called once to learn how much storage it needs.
template <typename Algorithm>
void with_storage(Algorithm algorithm) {
  std::size_t bytes = 0;
  EXPECT(algorithm(nullptr, bytes) == cudaSuccess);
  EXPECT(algorithm(zeros<char>(bytes), bytes) == cudaSuccess);
}
#define RUN(algorithm, ...) \
  with_storage([&](void* at, std::size_t& bytes) { return cub::algorithm(at, bytes, __VA_ARGS__); })

void reduce_and_scan(const std::vector<int>& host) {
  int* keys = to_device(host);
  int* out = zeros<int>();
  std::vector<int> sums(count);
  std::partial_sum(host.begin(), host.end(), sums.begin());
  RUN(DeviceReduce::Sum, keys, out, count);
  EXPECT(from_device(out, 1)[0] == sums.back());
  RUN(DeviceScan::InclusiveSum, keys, out, count);
  EXPECT(from_device(out, count) == sums);
  RUN(DeviceSegmentedReduce::Sum, keys, out, 2, to_device(std::vector{0, 77}),
      to_device(std::vector{77, count}));
  EXPECT(from_device(out, 1)[0] == sums[76]);

  std::vector<float> thirds(count);
  std::transform(host.begin(), host.end(), thirds.begin(), [](int key) { return key / 3.0F; });
  float* total = zeros<float>(1);
  RUN(DeviceReduce::Sum, to_device(thirds), total, count);
  EXPECT(std::abs(3 * from_device(total, 1)[0] / sums.back() - 1) < 1e-4);
}

void select_and_count(const std::vector<int>& host) {
  int* keys = to_device(host);
  int* out = zeros<int>();
  int* found = zeros<int>(1);
  const auto odd = std::count_if(host.begin(), host.end(), IsOdd{});
  RUN(DeviceSelect::If, keys, out, found, count, IsOdd{});
  EXPECT(from_device(found, 1)[0] == odd);
  RUN(DevicePartition::If, keys, out, found, count, IsOdd{});
  EXPECT(from_device(found, 1)[0] == odd);
  RUN(DeviceHistogram::HistogramEven, keys, out, 101, 0, key_limit, count);
  EXPECT(from_device(out, 1)[0] ==
         std::count_if(host.begin(), host.end(), [](int key) { return key < 10; }));
}

void sort_and_group(const std::vector<int>& host, const std::vector<int>& sorted) {
  int* keys = to_device(host);
  int* out = zeros<int>();
  int* values = zeros<int>();
  int* found = zeros<int>(1);
  RUN(DeviceRadixSort::SortPairs, keys, out, keys, values, 1001);
  RUN(DeviceRadixSort::SortPairs, keys, out, keys, values, count);
  EXPECT(from_device(out, count) == sorted && from_device(values, count) == sorted);
  RUN(DeviceMergeSort::SortKeys, keys, count, cuda::std::less<int>{});
  EXPECT(from_device(keys, count) == sorted);
  RUN(DeviceRunLengthEncode::Encode, keys, out, values, found, count);
  EXPECT(from_device(found, 1)[0] == key_limit);
  RUN(DeviceScan::InclusiveSumByKey, keys, keys, out, count);
  EXPECT(from_device(out, count).back() ==
         sorted.back() * std::count(host.begin(), host.end(), sorted.back()));
}

void use_thrust(const std::vector<int>& sorted) {
  thrust::device_vector<int> keys(sorted);
  thrust::device_vector<int> evens(count);
  thrust::device_vector<int> out(2 * count);
  thrust::sequence(evens.begin(), evens.end(), 0, 2);
  EXPECT(thrust::inner_product(keys.begin(), keys.end(), keys.begin(), 0LL) ==
         std::inner_product(sorted.begin(), sorted.end(), sorted.begin(), 0LL));
  thrust::merge(keys.begin(), keys.end(), evens.begin(), evens.end(), out.begin());
  EXPECT(thrust::max_element(out.begin(), out.end()) == out.end() - 1);
  EXPECT(thrust::set_intersection(keys.begin(), keys.end(), evens.begin(), evens.end(),
                                  out.begin()) == out.begin() + key_limit / 2);
  thrust::lower_bound(evens.begin(), evens.end(), keys.begin(), keys.end(), out.begin());
  thrust::transform(keys.begin(), keys.end(), out.begin(), out.begin(), cuda::std::minus<int>{});
  thrust::reverse(out.begin(), out.begin() + count);
  EXPECT(out[0] == sorted.back() / 2);
}

int main() {
  std::mt19937 random;
  std::vector<int> keys(count);
  std::generate(keys.begin(), keys.end(), [&] { return random() % key_limit; });
  std::vector<int> sorted = keys;
  std::sort(sorted.begin(), sorted.end());
  reduce_and_scan(keys);
  select_and_count(keys);
  sort_and_group(keys, sorted);
  use_thrust(sorted);
}
