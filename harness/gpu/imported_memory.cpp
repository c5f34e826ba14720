#include "harness/gpu/imported_memory.hpp"

namespace ptxstep {
namespace {

void* as_shareable_handle(const File& file) {
  return std::bit_cast<void*>(std::intptr_t{file.descriptor()});
}

}  // namespace

DeviceAddress ImportedMemory::open(const Message& exported) {
  const std::string route = exported.header.at("route");
  if (route == "mapping") {
    return open_mapping(exported);
  }
  if (route == "pool") {
    return open_from_pool(exported);
  }
  CUdeviceptr address = 0;
  driver().cuIpcOpenMemHandle(&address, load<CUipcMemHandle>(exported.payload),
                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return {address};
}

DeviceAddress ImportedMemory::open_mapping(const Message& exported) {
  const std::uint64_t offset = exported.header.at("offset");
  const std::uint64_t size = offset + exported.header.at("size").get<std::uint64_t>();
  CUmemGenericAllocationHandle memory = 0;
  driver().cuMemImportFromShareableHandle(&memory, as_shareable_handle(exported.file),
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  mappings_.push_back(map_memory(address, size, memory, device_));
  return {address + offset};
}

DeviceAddress ImportedMemory::open_from_pool(const Message& exported) {
  CUmemoryPool& pool = pools_[exported.header.at("pool")];
  if (pool == nullptr) {
    driver().cuMemPoolImportFromShareableHandle(&pool, as_shareable_handle(exported.file),
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device_},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    driver().cuMemPoolSetAccess(pool, &access, 1);
  }
  auto pointer = load<CUmemPoolPtrExportData>(exported.payload);
  CUdeviceptr address = 0;
  driver().cuMemPoolImportPointer(&address, pool, &pointer);
  return {address};
}

}  // namespace ptxstep
