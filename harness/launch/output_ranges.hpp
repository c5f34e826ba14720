#pragma once

#include <vector>

#include "snapshot/model/outcome.hpp"

namespace ptxstep {

struct OutputRange {
  std::size_t buffer = 0;
  ByteRange bytes;  ///< Offsets in the buffer.
};

/// The memory that a launch is taken to write, given one run's outcome. It holds every byte that
/// changed, and more, since a store of the value that was already there changes nothing.
std::vector<OutputRange> output_ranges(const Launch& launch, const Outcome& outcome);

}  // namespace ptxstep
