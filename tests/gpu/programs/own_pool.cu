// Divides one allocation itself, and says how through NVTX. The kernel writes past its output.

#include <nvtx3/nvToolsExtMem.h>

__global__ void twice(const float* in, float* out, int count) {
  if (threadIdx.x <= count) {
    out[threadIdx.x] = 2 * in[threadIdx.x % count] + 1;
  }
}

static float* give_out(nvtxMemHeapHandle_t heap, char* start, size_t size, const char* name) {
  nvtxMemVirtualRangeDesc_t range{size, start};
  nvtxMemRegionsRegisterBatch_t regions{
      NVTX_EXT_COMPATID_MEM, sizeof regions, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1,
      sizeof range,          &range};
  nvtxMemRegionsRegister(nullptr, &regions);

  nvtxMemRegionNameDesc_t named{NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_ASCII};
  named.region.pointer = start;
  named.name.ascii = name;
  nvtxMemRegionsNameBatch_t names{NVTX_EXT_COMPATID_MEM, sizeof names, 0, 1, sizeof named, &named};
  nvtxMemRegionsName(nullptr, &names);
  return reinterpret_cast<float*>(start);
}

int main() {
  constexpr size_t pool_size = 1 << 20;
  char* pool = nullptr;
  cudaMalloc(&pool, pool_size);
  cudaMemset(pool, 0, pool_size);
  nvtxMemVirtualRangeDesc_t range{pool_size, pool};
  nvtxMemHeapDesc_t description{NVTX_EXT_COMPATID_MEM,
                                sizeof description,
                                0,
                                NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                                NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                sizeof range,
                                &range};
  nvtxMemHeapHandle_t heap = nvtxMemHeapRegister(nullptr, &description);

  const float* in = give_out(heap, pool, 400, "input");
  float* out = give_out(heap, pool + 65536, 400, "output");
  twice<<<1, 128>>>(in, out, 100);
  return cudaDeviceSynchronize() != cudaSuccess;
}
