#pragma once

// Converts a launch to the executor's input types.

#include "ptx/exec/executor.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

inline std::uint32_t cpu_multiprocessors_for(const Launch& launch) {
  return launch.recorded_multiprocessors > 0
             ? static_cast<std::uint32_t>(launch.recorded_multiprocessors)
             : ptx::default_multiprocessors;
}

/// The result points into the launch's parameter bytes, which must be laid out as the PTX expects.
inline ptx::LaunchInput cpu_input_of(const Launch& launch) {
  const LaunchShape& shape = launch.shape;
  return {shape.grid,
          shape.block,
          shape.shared_bytes,
          shape.cluster,
          shape.cooperative,
          launch.parameter_bytes,
          cpu_multiprocessors_for(launch)};
}

inline std::vector<ptx::Region> cpu_regions_of(const Launch& launch) {
  std::vector<ptx::Region> regions;
  regions.reserve(launch.buffers.size());
  for (const Buffer& buffer : launch.buffers) {
    regions.push_back({buffer.name, buffer.address, buffer.contents, buffer.symbol});
  }
  return regions;
}

}  // namespace ptxstep
