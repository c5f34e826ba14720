#pragma once

#include <functional>
#include <memory>

#include "capture/snapshot/snapshot.hpp"
#include "harness/device.hpp"

namespace ptxstep {

/// What was running when a program met a fault: one launch, or the nodes of a graph in order.
struct Suspects {
  /// Each is over memory as it was before the first. An outcome holds what was known beforehand.
  std::vector<RecordedLaunch> launches;
  Finding fault;
  bool points_to_unsaved_memory = false;
};

struct Culprit {
  std::vector<RecordedLaunch> launches;  ///< The last holds the fault.
  std::string doubt;                     ///< Why it was not confirmed, if it was not.
};

/// The GPU does not say which node of a graph faulted, nor that it was a kernel at all and not a
/// copy. So the suspects are run again, on the device that `open` gives, until one faults alike.
Culprit find_culprit(const Suspects& suspects,
                     const std::function<std::unique_ptr<Device>()>& open);

}  // namespace ptxstep
