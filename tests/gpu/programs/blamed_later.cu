// One store, then 50 good launches on two streams, then a synchronize. With an argument the store
// is a bad one. It goes through a pointer that is kept in memory.

#include "expect.cuh"

struct Target {
  int* values;
  long long index;
};

__global__ void count(int* cell) { *cell += 1; }

__global__ void store(const Target* target, int* cell) {
  *cell += 100;
  target->values[target->index] = 1;
}

int main(int argc, char**) {
  int* cell = to_device(std::vector<int>{0});
  const Target* target =
      to_device(std::vector<Target>{{to_device(std::vector<int>(4, 9)), argc > 1 ? 1LL << 36 : 0}});
  cudaStream_t streams[2] = {};
  for (cudaStream_t& stream : streams) {
    check(cudaStreamCreate(&stream));
  }
  for (int i = 0; i < 7; ++i) {
    count<<<1, 1>>>(cell);
  }
  store<<<1, 1>>>(target, cell);
  for (int i = 0; i < 50; ++i) {
    count<<<1, 1, 0, streams[i % 2]>>>(cell);
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 3;
}
