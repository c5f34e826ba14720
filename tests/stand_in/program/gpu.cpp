#include "gpu.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <map>

#include <sys/mman.h>

namespace scenarios {
namespace {

constexpr CUmemLocation the_device{CU_MEM_LOCATION_TYPE_DEVICE, 0};

CUcontext context = nullptr;
CUmodule module = nullptr;
std::map<std::string_view, CUfunction> kernels;

std::string contents_of(const std::string& path) {
  std::string text(1 << 20, '\0');
  std::FILE* file = std::fopen(path.c_str(), "rb");
  expect(file != nullptr);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

CUdeviceptr zeroed(CUdeviceptr address, std::size_t size) {
  must(cuMemsetD8Async(address, 0, size, nullptr));
  must(cuStreamSynchronize(nullptr));
  return address;
}

}  // namespace

void open_gpu() {
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  share_gpu();
  must(cuModuleLoadData(&module, contents_of(kernels_path()).c_str()));
  // Loading a kernel later could wait for one that is running.
  for (const char* name : {"step", "step_at_sum", "check", "step_variable", "check_variable",
                           "store_pointer", "check_through", "step_and_check", "wait_and_check",
                           "wait_for_flag", "ncclDevKernel_AllReduce", "fill", "grow", "cancel",
                           "read_row", "double_row", "fetch_and_check"}) {
    must(cuModuleGetFunction(&kernels[name], module, name));
  }
}

void share_gpu() { must(cuCtxSetCurrent(context)); }

CUfunction kernel_named(const char* name) { return kernels.at(name); }

CUdeviceptr address_of_variable() {
  CUdeviceptr address = 0;
  must(cuModuleGetGlobal(&address, nullptr, module, "variable"));
  return address;
}

CUstream new_stream(unsigned flags) {
  CUstream stream = nullptr;
  must(cuStreamCreate(&stream, flags));
  return stream;
}

CUdeviceptr plain_memory(std::size_t size) {
  CUdeviceptr address = 0;
  must(cuMemAlloc(&address, size));
  return zeroed(address, size);
}

CUdeviceptr pinned_memory(std::size_t size) {
  void* memory = nullptr;
  must(cuMemAllocHost(&memory, size));
  return zeroed(std::bit_cast<CUdeviceptr>(memory), size);
}

CUdeviceptr registered_memory(std::size_t size) {
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  must(cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP));
  CUdeviceptr address = 0;
  must(cuMemHostGetDevicePointer(&address, memory, 0));
  return address;
}

CUdeviceptr managed_memory() {
  CUdeviceptr address = 0;
  must(cuMemAllocManaged(&address, warp_bytes, CU_MEM_ATTACH_GLOBAL));
  return zeroed(address, warp_bytes);
}

CUdeviceptr mapped_memory(std::size_t size, CUmemAllocationHandleType type) {
  size = std::max(size, mapping_bytes);
  const std::size_t piece = std::max(size / 4, mapping_bytes);
  CUdeviceptr address = 0;
  must(cuMemAddressReserve(&address, 2 * size, 0, 0, 0));
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, type, the_device};
  for (std::size_t offset = 0; offset < size; offset += piece) {
    CUmemGenericAllocationHandle memory = 0;
    must(cuMemCreate(&memory, piece, &properties, 0));
    must(cuMemMap(address + offset, piece, 0, memory, 0));
    must(cuMemRelease(memory));
  }
  const CUmemAccessDesc access{the_device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  must(cuMemSetAccess(address, size, &access, 1));
  return zeroed(address, size);
}

CUdeviceptr pooled_memory(std::size_t size, CUmemoryPool pool) {
  CUdeviceptr address = 0;
  must(pool != nullptr ? cuMemAllocFromPoolAsync(&address, size, pool, nullptr)
                       : cuMemAllocAsync(&address, size, nullptr));
  return zeroed(address, size);
}

CUmemoryPool new_pool(CUmemAllocationHandleType type) {
  const CUmemPoolProps properties{CU_MEM_ALLOCATION_TYPE_PINNED, type, the_device};
  CUmemoryPool pool = nullptr;
  must(cuMemPoolCreate(&pool, &properties));
  return pool;
}

void expect_values(CUdeviceptr address, int expected, CUstream stream, Place place) {
  std::array<int, warp> values{};
  must(cuMemcpyAsync(std::bit_cast<CUdeviceptr>(values.data()), address, warp_bytes, stream),
       place);
  must(cuStreamSynchronize(stream), place);
  if (std::ranges::count(values, expected) != warp) {
    std::fprintf(stderr, "the values begin with %d, and should all be %d\n", values[0], expected);
    expect(false, place);
  }
}

void finish_with_fault(Place place) {
  expect_result(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, place);
  std::exit(status_after_fault);
}

void save_handle(CUdeviceptr address, const std::string& file) {
  CUipcMemHandle handle{};
  must(cuIpcGetMemHandle(&handle, address));
  std::FILE* out = std::fopen(file.c_str(), "wb");
  expect(out != nullptr && std::fwrite(&handle, sizeof(handle), 1, out) == 1 &&
         std::fclose(out) == 0);
}

CUdeviceptr open_saved_handle(const std::string& file) {
  CUipcMemHandle handle{};
  contents_of(file).copy(handle.reserved, sizeof(handle));
  CUdeviceptr address = 0;
  must(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  return address;
}

}  // namespace scenarios
