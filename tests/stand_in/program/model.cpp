// What the stand-in claims of a driver. Running these on a GPU keeps it honest.

#include <bit>
#include <cstdio>

#include <unistd.h>

#include "gpu.hpp"

namespace scenarios {
namespace {

constexpr auto by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr int mapped_descriptor = 100;
constexpr int pool_descriptor = 101;

bool host_can_read(CUdeviceptr address) {
  std::array<int, 2> ends{};
  expect(::pipe(ends.data()) == 0);
  return ::write(ends[1], std::bit_cast<const void*>(address), 1) == 1;
}

CUresult export_mapped(CUdeviceptr address, int* descriptor) {
  CUmemGenericAllocationHandle memory = 0;
  must(cuMemRetainAllocationHandle(&memory, std::bit_cast<void*>(address)));
  return cuMemExportToShareableHandle(descriptor, memory, by_descriptor, 0);
}

const Scenario ordering("ordering", [] {
  open_gpu();
  const CUdeviceptr flag = pinned_memory();
  const CUdeviceptr seen = plain_memory();
  const CUdeviceptr state = plain_memory();
  expect(host_can_read(flag) && !host_can_read(seen));
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  CUstream free_running = new_stream();
  CUstream follower = new_stream();
  CUevent event = nullptr;
  must(cuEventCreate(&event, 0));

  launch("wait_for_flag", nullptr, flag, seen, 5000);
  must(cuEventRecord(event, nullptr));
  must(cuStreamWaitEvent(follower, event, 0));
  launch("step", blocking, seen);
  launch("step", free_running, state);
  expect_values(state, 1, free_running);
  expect_result(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  expect_result(cuStreamQuery(blocking), CUDA_ERROR_NOT_READY);
  expect_result(cuStreamQuery(follower), CUDA_ERROR_NOT_READY);
  for (int lane = 0; lane < warp; ++lane) {
    must(cuStreamWriteValue32(free_running, flag + lane * sizeof(int), 7, 0));
  }
  expect_values(seen, 8, blocking);
  must(cuStreamSynchronize(follower));
});

const Scenario spoilt_capture("spoilt_capture", [] {
  open_gpu();
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  expect_result(cuStreamQuery(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  expect_result(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
});

const Scenario closed_memory("closed_memory", [] {
  open_gpu();
  const CUdeviceptr address = mapped_memory();
  const CUmemAccessDesc closed{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_NONE};
  must(cuMemSetAccess(address, mapping_bytes, &closed, 1));
  launch("step", nullptr, address);
  expect_result(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
});

const Scenario after_fault("after_fault", [] {
  open_gpu();
  CUmemoryPool pool = new_pool(by_descriptor);
  const CUdeviceptr plain = plain_memory();
  const CUdeviceptr pinned = pinned_memory();
  const CUdeviceptr managed = managed_memory();
  const CUdeviceptr mapped = mapped_memory(warp_bytes, by_descriptor);
  const CUdeviceptr unshared = mapped_memory();
  const CUdeviceptr pooled = pooled_memory(warp_bytes, pool);
  const CUdeviceptr freed = pooled_memory(warp_bytes, pool);
  const CUdeviceptr from_default_pool = pooled_memory();
  CUipcMemHandle handle{};
  expect_result(cuIpcGetMemHandle(&handle, address_of_variable()), CUDA_ERROR_INVALID_VALUE);
  save_handle(plain, "plain");
  // A pool must have been exported before any of its pointers.
  int descriptor = -1;
  must(cuMemPoolExportToShareableHandle(&descriptor, pool, by_descriptor, 0));
  std::array<CUmemPoolPtrExportData, 2> blocks{};
  must(cuMemPoolExportPointer(blocks.data(), freed));

  for (const CUdeviceptr state : {pinned, managed, mapped, pooled, freed}) {
    launch("step", nullptr, state);
  }
  launch("wait_for_flag", nullptr, unshared, from_default_pool, 200);
  launch("step_and_check", nullptr, plain, unshared, 0);
  launch("step", nullptr, pinned);
  must(cuMemFreeAsync(freed, nullptr));
  expect_result(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  expect_result(cuStreamQuery(nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  expect(*std::bit_cast<const int*>(pinned) == 1 && *std::bit_cast<const int*>(managed) == 1);

  expect(cuIpcGetMemHandle(&handle, plain) != CUDA_SUCCESS);
  expect(export_mapped(unshared, &descriptor) != CUDA_SUCCESS);
  expect(cuMemPoolExportPointer(&blocks[1], freed) != CUDA_SUCCESS);
  expect(cuMemPoolExportPointer(&blocks[1], from_default_pool) != CUDA_SUCCESS);
  must(export_mapped(mapped, &descriptor));
  ::dup2(descriptor, mapped_descriptor);
  must(cuMemPoolExportToShareableHandle(&descriptor, pool, by_descriptor, 0));
  ::dup2(descriptor, pool_descriptor);
  must(cuMemPoolExportPointer(&blocks[1], pooled));
  std::FILE* file = std::fopen("blocks", "wb");
  expect(std::fwrite(&blocks, sizeof(blocks), 1, file) == 1 && std::fclose(file) == 0);
  expect_success_of(start_process(command_for("read_after_fault")));
});

const Scenario read_after_fault("read_after_fault", [] {
  open_gpu();
  expect_values(open_saved_handle("plain"), 1);

  const CUmemAccessDesc open{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  must(cuMemImportFromShareableHandle(
      &memory, std::bit_cast<void*>(std::intptr_t{mapped_descriptor}), by_descriptor));
  must(cuMemAddressReserve(&address, mapping_bytes, 0, 0, 0));
  must(cuMemMap(address, mapping_bytes, 0, memory, 0));
  must(cuMemSetAccess(address, mapping_bytes, &open, 1));
  expect_values(address, 1);

  CUmemoryPool pool = nullptr;
  must(cuMemPoolImportFromShareableHandle(
      &pool, std::bit_cast<void*>(std::intptr_t{pool_descriptor}), by_descriptor, 0));
  must(cuMemPoolSetAccess(pool, &open, 1));
  std::array<CUmemPoolPtrExportData, 2> blocks{};
  std::FILE* file = std::fopen("blocks", "rb");
  expect(std::fread(&blocks, sizeof(blocks), 1, file) == 1 && std::fclose(file) == 0);
  for (CUmemPoolPtrExportData& block : blocks) {
    must(cuMemPoolImportPointer(&address, pool, &block));
    expect_values(address, 1);
  }
});

}  // namespace
}  // namespace scenarios
