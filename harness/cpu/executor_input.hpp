#pragma once

// Converts a launch to the executor's input types.

#include "ptx/exec/executor.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Zero if no GPU recorded the launch.
inline std::uint32_t cpu_multiprocessors_for(const Launch& launch) {
  return static_cast<std::uint32_t>(std::max(launch.recorded_multiprocessors, 0));
}

/// How the CPU lowers the launch's kernel, to behave as the GPU that recorded it did.
ptx::LoweringOptions cpu_lowering_of(const Launch& launch, bool is_observed);

/// The result points into the launch, whose parameters must be laid out as the PTX expects.
inline ptx::LaunchInput cpu_input_of(const Launch& launch) {
  const LaunchShape& shape = launch.shape;
  return {shape.grid,
          shape.block,
          shape.shared_bytes,
          shape.cluster,
          shape.cooperative,
          launch.parameter_bytes,
          cpu_multiprocessors_for(launch),
          launch.heap_bytes,
          launch.textures};
}

/// Returns a region for each buffer. One access cannot span two regions, and a vector may begin in
/// a block and end beyond it, so a block's region takes in the margin after it, whose own is empty.
std::vector<ptx::Region> cpu_regions_of(const Launch& launch);

/// The allocations of malloc that have not been freed.
std::vector<Buffer> heap_buffers_in(const ptx::GlobalMemory& memory);

/// Returns each buffer's contents in a memory that was made from cpu_regions_of.
std::vector<Blob> buffer_contents_in(const ptx::GlobalMemory& memory, const Launch& launch);

}  // namespace ptxstep
