#pragma once

// What the checkers are told of a launch's blocks and tensors, and what comes of it.

#include "check/core/buffers.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// The result refers to `launch`.
ptx::BufferBounds bounds_for_checkers(const Launch& launch, const Buffer& buffer);

/// Returns the addresses inside blocks at which a kernel's argument, a view of the block, ends. The
/// checkers note each store that passes one of these.
std::vector<DeviceAddress> ends_of_views(const Launch& launch);

/// Adds a caveat if a tensor has less than the whole of its block.
void note_unchecked_views(const Launch& launch, Outcome& outcome);

/// Turns the stores that passed the end of a view into findings. It drops the blocks' footprints,
/// since there is nothing to guess about a block.
void report_stores_past_views(const Launch& launch, Outcome& outcome);

}  // namespace ptxstep
