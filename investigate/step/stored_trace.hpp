#pragma once

#include "investigate/step/tracer.hpp"

namespace ptxstep {

/// Adds to a launch's outcome its trace on that device, for a later `step`. Where not all of its
/// blocks fit, it takes `blocks`, and those that differ from `reference` or else from the CPU. A
/// fault gets its thread and instruction.
void add_trace(Device& device, const DeviceOptions& options, const std::vector<Dim3>& blocks,
               const std::optional<Outcome>& reference, const Launch& launch, Outcome& outcome);

/// Reads a side's stored trace. For a block that it lacks, the CPU stands in if its hashes match.
std::unique_ptr<Tracer> open_stored_trace(const Side& side,
                                          std::shared_ptr<const ptx::TracedKernel> kernel);

/// The side's launch, run on the CPU.
Side on_cpu(const Side& side);

}  // namespace ptxstep
