#pragma once

#include <memory>
#include <string>

#include "harness/device/device.hpp"

namespace ptxstep {

/// One of the two runs that `step` compares.
struct Side {
  std::string label;
  Launch launch;
  Outcome outcome;  ///< With no tracing.
  DeviceInfo info;
  /// One that gives that outcome, and how it was opened. Null for a recording that none does.
  std::shared_ptr<Device> device;
  DeviceOptions options;
  bool is_repeatable = true;
};

/// Whether two runs of one launch ended alike: with the same memory, or the same kind of fault.
bool is_same_result(const Outcome& a, const Outcome& b);

/// Whether a few more runs on its device end as the first did.
bool repeats_itself(const Side& side);

}  // namespace ptxstep
