#pragma once

#include "capture/guest/streams.hpp"
#include "capture/scan/scan_kernel.hpp"

namespace ptxstep {

/// A kernel of the guest's that runs after each operator, in its two sizes.
class FollowingKernel {
 public:
  /// Loads `NAME_few` and `NAME_many` into the current context. Throws DriverError.
  FollowingKernel(const GpuContext& context, std::string (*make_ptx)(const ScanTarget&),
                  const std::string& name);

  bool is(CUfunction function) const { return function == few_ || function == many_; }

  struct Shape {
    std::size_t ranges = 0;
    unsigned columns = 0;
    std::size_t rows = 0;
  };
  /// Returns whether the driver took it. Throws DriverError if the GPU has faulted.
  bool launch(const Shape& shape, void* job, CUstream stream, bool is_captured) const;

 private:
  ScanTarget target_;
  LoadedKernels module_;
  CUfunction few_;
  CUfunction many_;
};

}  // namespace ptxstep
