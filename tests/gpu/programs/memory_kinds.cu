// One launch over each kind of memory, one over a large block that is nearly empty, and one after
// the device has been reset.

#include <cuda.h>

#include "expect.cuh"

__managed__ int managed_variable = 5;

__global__ void count_up(int* values, std::size_t stride) {
  values[threadIdx.x * stride] = threadIdx.x + managed_variable;
}

void use(void* memory, std::size_t stride = 1) {
  int* values = static_cast<int*>(memory);
  count_up<<<1, 32>>>(values, stride);
  int last = 0;
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(&last, values + 31 * stride, sizeof last, cudaMemcpyDefault));
  EXPECT(last == 31 + managed_variable);
}

// Two mappings side by side in a larger reservation.
void* map_by_hand(std::size_t half) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUdeviceptr base = 0;
  EXPECT(cuMemAddressReserve(&base, 8 * half, 0, 0, 0) == CUDA_SUCCESS);
  for (CUdeviceptr at : {base, base + half}) {
    CUmemGenericAllocationHandle handle = 0;
    EXPECT(cuMemCreate(&handle, half, &properties, 0) == CUDA_SUCCESS);
    EXPECT(cuMemMap(at, half, 0, handle, 0) == CUDA_SUCCESS);
  }
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  EXPECT(cuMemSetAccess(base, 2 * half, &access, 1) == CUDA_SUCCESS);
  return reinterpret_cast<void*>(base);
}

int main() {
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, 4096, nullptr));
  use(memory);
  managed_variable = 9;
  check(cudaMallocHost(&memory, 4096));
  use(memory);
  check(cudaMallocManaged(&memory, 4096));
  use(memory);
  std::size_t pitch = 0;
  check(cudaMallocPitch(&memory, &pitch, 100, 32));
  use(memory, pitch / sizeof(int));
  std::vector<int> registered(1 << 18);
  check(cudaHostRegister(registered.data(), registered.size() * sizeof(int),
                         cudaHostRegisterDefault));
  check(cudaHostGetDevicePointer(&memory, registered.data(), 0));
  use(memory);
  check(cudaHostUnregister(registered.data()));
  use(map_by_hand(2 << 20), 1 << 15);

  constexpr std::size_t large = std::size_t{4} << 30;
  check(cudaMalloc(&memory, large));
  check(cudaMemset(memory, 0, large));
  use(memory, large / sizeof(int) / 32);

  check(cudaDeviceReset());
  use(to_device(std::vector<int>(32)));
}
