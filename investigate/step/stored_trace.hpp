#pragma once

#include "investigate/step/tracer.hpp"

namespace ptxstep {

/// Traces a launch on `device` and stores the trace in `outcome`, for a later `step`. If the whole
/// grid does not fit, it keeps `blocks` and the blocks that differ from `reference` or from the
/// CPU. It also adds the thread and instruction to a fault.
void add_trace(Device& device, const DeviceOptions& options, const std::vector<Dim3>& blocks,
               const std::optional<Outcome>& reference, const Launch& launch, Outcome& outcome);

/// Reads a side's stored trace. A missing block is traced on the CPU, if the hashes of both match.
std::unique_ptr<Tracer> open_stored_trace(const Side& side,
                                          std::shared_ptr<const ptx::TracedKernel> kernel);

/// The side's launch, run on the CPU.
Side on_cpu(const Side& side);

}  // namespace ptxstep
