#pragma once

#include <vector>

#include "base/footprint.hpp"
#include "check/core/buffers.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::ptx {

/// A buffer, with its element size and the ranges that start unwritten.
struct CheckedRegion {
  Region region;
  std::uint32_t element_size = 0;    ///< Zero if it has no declared type.
  std::vector<ByteRange> unwritten;  ///< In rising order.
  BufferBounds bounds{};
};

}  // namespace ptxstep::ptx
