#pragma once

#include <cstdint>
#include <optional>

#include "base/byte_range.hpp"
#include "base/finding.hpp"

namespace ptxstep {

/// The bytes that one launch reached through one of its pointer parameters.
struct Footprint {
  /// The writes that ran on past the next place where an array may begin.
  struct Crossing {
    DeviceAddress landmark;
    Finding first;  ///< With the count of them all.
    Dim3 last_block;
    Dim3 last_thread;
  };

  DeviceAddress pointer;
  ByteRange read;  ///< In addresses, as is the next.
  ByteRange written;
  std::optional<Crossing> crossing;
};

}  // namespace ptxstep
