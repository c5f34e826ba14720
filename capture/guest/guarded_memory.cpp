#include "capture/guest/guarded_memory.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t guard_size = 16 * gib;

Owned<CUdeviceptr> reserve_addresses(std::uint64_t size) {
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  return {address, driver().cuMemAddressFree, size};
}

Owned<CUdeviceptr> map_exportable_memory(CUdeviceptr address, std::uint64_t size, CUdevice device) {
  const CUmemAllocationProp properties{
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  CUmemGenericAllocationHandle handle = 0;
  driver().cuMemCreate(&handle, size, &properties, 0);
  const Owned<CUmemGenericAllocationHandle> memory(handle, driver().cuMemRelease);
  return map_memory(address, size, handle, device);
}

}  // namespace

GuardedMemory::GuardedMemory(CUdevice device, std::uint64_t size, std::uint64_t zeroed_size)
    : reservation_(reserve_addresses(size + 2 * guard_size)),
      mapping_(map_exportable_memory(reservation_.get() + guard_size, size, device)) {
  const Owned<CUstream> stream = make_stream();
  driver().cuMemsetD2D32Async(get(), zeroed_size, 0, zeroed_size / 4, 1, stream.get());
  driver().cuStreamSynchronize(stream.get());
}

}  // namespace ptxstep
