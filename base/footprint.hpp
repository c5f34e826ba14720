#pragma once

#include <cstdint>
#include <optional>

#include "base/byte_range.hpp"
#include "base/finding.hpp"

namespace ptxstep {

/// The bytes that one launch accessed through one of its pointer parameters.
struct Footprint {
  /// The writes that ran past the next address at which an array may begin.
  struct Crossing {
    DeviceAddress landmark;
    Finding first;  ///< The first such write, with the count of them all.
    Dim3 last_block;
    Dim3 last_thread;
  };

  DeviceAddress pointer;
  ByteRange read;  ///< `read` and `written` hold addresses, not offsets.
  ByteRange written;
  std::optional<Crossing> crossing;
};

}  // namespace ptxstep
