#pragma once

#include "ptx/container/module_info.hpp"
#include "snapshot/model/launch.hpp"

// A kernel marked `__block_size__`, or `.blocksareclusters` in PTX, is launched with a grid that
// counts clusters, and may leave its block as 1. Only the driver takes the shape in that form.

namespace ptxstep {

/// The shape with `grid` and `block` as the kernel sees them in gridDim and blockDim.
LaunchShape in_blocks(LaunchShape shape, const ptx::KernelInfo& kernel);

/// Like in_blocks, but tolerates unreadable code. It parses only PTX that has `.blocksareclusters`.
LaunchShape shape_in_blocks(const Launch& launch);

}  // namespace ptxstep
