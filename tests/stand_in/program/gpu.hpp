#pragma once

#include "scenario.hpp"

namespace scenarios {

constexpr int warp = 32;
constexpr std::size_t warp_bytes = warp * sizeof(int);
constexpr std::size_t mapping_bytes = 2 << 20;
/// A value that no state reaches.
constexpr int never = -1;

/// Makes the primary context current, and loads the kernels.
void open_gpu();
/// For another thread.
void share_gpu();

CUfunction kernel_named(const char* name);
CUdeviceptr address_of_variable();
CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);

/// A launch after a fault may or may not be refused.
template <typename... Arguments>
CUresult try_launch(const char* kernel, CUstream stream, Arguments... arguments) {
  std::array<void*, sizeof...(Arguments) + 1> pointers{&arguments...};
  return cuLaunchKernel(kernel_named(kernel), 1, 1, 1, warp, 1, 1, 0, stream, pointers.data(),
                        nullptr);
}

template <typename... Arguments>
void launch(const char* kernel, CUstream stream, Arguments... arguments) {
  must(try_launch(kernel, stream, arguments...));
}

/// Each gives zeros, ready for any stream.
CUdeviceptr plain_memory(std::size_t size = warp_bytes);
CUdeviceptr pinned_memory(std::size_t size = warp_bytes);
CUdeviceptr registered_memory(std::size_t size = warp_bytes);
CUdeviceptr managed_memory();
/// In pieces that adjoin, if it is large.
CUdeviceptr mapped_memory(std::size_t size = warp_bytes,
                          CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_NONE);
/// From the device's current pool, unless one is given.
CUdeviceptr pooled_memory(std::size_t size = warp_bytes, CUmemoryPool pool = nullptr);
CUmemoryPool new_pool(CUmemAllocationHandleType type);

/// Checks a warp's worth of values, once the stream has come so far.
void expect_values(CUdeviceptr address, int expected, CUstream stream = nullptr,
                   Place place = Place::current());

/// Waits for the fault, and exits.
[[noreturn]] void finish_with_fault(Place place = Place::current());

void save_handle(CUdeviceptr address, const std::string& file);
CUdeviceptr open_saved_handle(const std::string& file);

}  // namespace scenarios
