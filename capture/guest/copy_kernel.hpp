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

  /// Where a copy says how far its stream has come.
  struct Signal {
    CUdeviceptr counter = 0;  ///< Of blocks. It is zero between copies.
    CUdeviceptr marks = 0;    ///< A stream's MarkWords.
    std::uint32_t batch = 0;
  };

  /// For the current context.
  CopyKernel();

  /// Each range goes to `to` plus its offset, which is a multiple of 16 below 4 GiB. With a signal,
  /// the copy marks the batch before as finished when it begins, and this one as started when it
  /// ends.
  CUresult copy(CUdeviceptr to, std::span<const BackedUpRange> ranges, CUstream stream,
                const Signal& signal) const;

 private:
  LoadedKernels module_;
  CUfunction function_;
};

}  // namespace ptxstep
