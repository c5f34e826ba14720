#pragma once

#include <map>
#include <vector>

#include "harness/gpu/channel.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Another process's GPU memory, opened in this one. It stays open until this process ends.
///
/// An export is a message whose "route" is one of these:
///   ipc      the payload is a CUipcMemHandle;
///   mapping  the file is a cuMemCreate allocation, of which "size" bytes at "offset" are meant;
///   pool     the file is the pool numbered "pool", and the payload is a CUmemPoolPtrExportData,
///            of whose allocation the part from "offset" on is meant.
class ImportedMemory {
 public:
  explicit ImportedMemory(CUdevice device) : device_(device) {}

  /// Returns the memory's address in this process. Throws DriverError.
  DeviceAddress open(const Message& exported);

 private:
  DeviceAddress open_mapping(const Message& exported);
  DeviceAddress open_from_pool(const Message& exported);

  CUdevice device_;
  std::vector<Owned<CUdeviceptr>> mappings_;
  std::map<std::uint64_t, CUmemoryPool> pools_;
};

}  // namespace ptxstep
