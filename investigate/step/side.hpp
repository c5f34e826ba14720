#pragma once

#include <memory>
#include <string>

#include "harness/device/device.hpp"

namespace ptxstep {

/// One of the two runs that `step` compares.
struct Side {
  std::string label;
  Launch launch;
  Outcome outcome;  ///< From a run without tracing.
  DeviceInfo info;
  /// A device that gives `outcome`, and its options. Null if no device reproduces a recording.
  std::shared_ptr<Device> device;
  DeviceOptions options;
  bool is_repeatable = true;
};

/// Whether two runs of one launch ended alike: with the same memory, or the same kind of fault.
bool is_same_result(const Outcome& a, const Outcome& b);

/// Whether a few more runs on the side's device give the same result as the first.
bool repeats_itself(const Side& side);

}  // namespace ptxstep
