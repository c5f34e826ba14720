#pragma once

#include "harness/device/device.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// The addresses in buffers that a launch's kept blocks use. If they are very scattered, some of
/// the gaps between them count too.
struct Reach {
  RangeSet read;
  RangeSet written;
  bool was_stopped = false;  ///< By an assert or a trap, before every thread had had its turn.
};

/// Runs the launch on the CPU, going on past bad accesses as the checkers do, since a GPU's other
/// threads would. Throws UnsupportedError if the CPU cannot run it.
Reach measure_reach(const Launch& launch, const DeviceOptions& options);

/// The same, with what the other threads read once stand-ins get the launch past what stopped it.
Reach measure_whole_reach(const Launch& launch, const DeviceOptions& options);

}  // namespace ptxstep
