// A quick launch, and then one that takes about three seconds: long enough to be killed in.

#include "expect.cuh"

__global__ void wait_for(long long cycles, int* done) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  *done += 1;
}

int main() {
  int* done = to_device(std::vector<int>{0});
  wait_for<<<1, 1>>>(1, done);
  wait_for<<<1, 1>>>(5'000'000'000, done);
  EXPECT(from_device(done, 1)[0] == 2);
}
