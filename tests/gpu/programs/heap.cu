// A kernel that keeps memory from the device's malloc.

#include "expect.cuh"

__global__ void use_heap(int** slot) { *slot = static_cast<int*>(malloc(4)); }

int main() {
  int** slot = to_device(std::vector<int*>(1));
  use_heap<<<1, 1>>>(slot);
  EXPECT(from_device(slot, 1)[0] != nullptr);
}
