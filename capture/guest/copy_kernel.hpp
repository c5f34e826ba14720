#pragma once

#include <span>

#include "capture/protocol/messages.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Copies many ranges with one launch. The copy engines would do too, but streams share them, so a
/// copy that waits for one stream could hold up another.
class CopyKernel {
 public:
  static constexpr std::size_t max_ranges = 64;

  /// Where a copy reports its stream's progress.
  struct Signal {
    CUdeviceptr counter = 0;  ///< Counts finished blocks. It is zero between copies.
    CUdeviceptr marks = 0;    ///< A stream's MarkWords.
    std::uint32_t batch = 0;
  };

  /// Loads the kernel in the current context.
  CopyKernel();

  /// Copies each range to `to` plus its offset, a multiple of 16 below 4 GiB. With a signal, the
  /// copy first marks the previous batch as finished, and last marks this batch as started.
  CUresult copy(CUdeviceptr to, std::span<const BackedUpRange> ranges, CUstream stream,
                const Signal& signal) const;

 private:
  LoadedKernels module_;
  CUfunction function_;
};

}  // namespace ptxstep
