#pragma once

#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// GPU memory of the guest's own, which another process can open. It lies far from all other
/// memory, so that an overrun that would have faulted still does.
class GuardedMemory {
 public:
  /// Allocates in the current context, which must be on `device`, and zeroes the first
  /// `zeroed_size` bytes. `size` is a multiple of 2 MiB. Throws DriverError.
  GuardedMemory(CUdevice device, std::uint64_t size, std::uint64_t zeroed_size);

  CUdeviceptr get() const { return mapping_.get(); }

 private:
  Owned<CUdeviceptr> reservation_;
  Owned<CUdeviceptr> mapping_;
};

}  // namespace ptxstep
