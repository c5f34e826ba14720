#pragma once

#include "harness/device/device.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// The addresses in buffers that a launch's kept blocks use. If they are very scattered, some of
/// the gaps between them count too.
struct Reach {
  RangeSet read;
  RangeSet written;
  bool was_stopped = false;  ///< An assert or a trap ended the run before every thread had run.
};

/// Runs the launch on the CPU, going on past bad accesses as the checkers do, since a GPU's other
/// threads would. Throws UnsupportedError if the CPU cannot run it.
Reach measure_reach(const Launch& launch, const DeviceOptions& options);

/// Like measure_reach. If an assert or a trap stops the launch, reruns it with stand-in values to
/// add the accesses of the threads that had not run.
Reach measure_whole_reach(const Launch& launch, const DeviceOptions& options);

/// Measures it in machine code, on a GPU. If `finding` is a fault, or names blocks, only the blocks
/// that it comes from count. Throws Error.
Reach measure_reach_on_gpu(Launch launch, Device& gpu, const std::optional<Finding>& finding);

}  // namespace ptxstep
