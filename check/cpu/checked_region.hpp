#pragma once

#include <vector>

#include "base/footprint.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep::ptx {

/// A buffer, with what else is known of it.
struct CheckedRegion {
  Region region;
  std::uint32_t element_size = 0;    ///< Zero if it has no declared type.
  std::vector<ByteRange> unwritten;  ///< In rising order.
};

}  // namespace ptxstep::ptx
