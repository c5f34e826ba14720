#pragma once

// Turns an operator's tensors into jobs for the scan kernel.

#include <optional>
#include <vector>

#include "capture/frameworks/common/operator_record.hpp"
#include "capture/scan/scan_kernel.hpp"

namespace ptxstep {

/// One of an operator's tensors, and what is known of its storage.
struct ScannedTensor {
  TensorView view;
  TensorRole role = TensorRole::Input;
  int list_index = -1;
  std::uint32_t slot = 0;
  bool has_status = false;
};

/// A tensor's bytes, and where a birth puts their copy among the job's copies.
struct PlannedCopy {
  ByteRange bytes;
  std::uint64_t offset = 0;
};

struct PlannedScan {
  std::vector<ScanRange> ranges;
  std::size_t outputs = 0;
  std::vector<PlannedCopy> copies;
  std::uint64_t copy_bytes = 0;  ///< 0 if the inputs are gone, or too large to keep.
  bool knows_all_inputs = true;  ///< Every floating-point input has a status.
  /// Whether something that the operator overwrote may have held a NaN that no scan saw.
  bool has_unknown_past = false;

  unsigned blocks_for_each_output() const;
};

/// Returns nothing if the elements do not lie in rows and planes.
std::optional<ScanRange> range_of(const TensorView& tensor);

/// The width of a grid that has a row for each range, for a kernel of which a multiprocessor holds
/// `resident_blocks`.
unsigned blocks_for_each(std::span<const ScanRange> ranges, unsigned resident_blocks);

bool can_hold_nan(ElementType type);

/// Returns no scans for an operator that writes no floating-point tensor, and nothing if the
/// kernel cannot scan its tensors. `room` is the most that may be copied at a birth.
std::optional<std::vector<PlannedScan>> plan_scans(std::span<const ScannedTensor> tensors,
                                                   std::uint64_t room);

}  // namespace ptxstep
