#pragma once

#include <vector>

#include "base/byte_range.hpp"
#include "check/races/shadow_access.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// Most reads of shared memory have no overlapping write between the same two barriers, and cannot
/// race. So reads are only listed, and are examined one by one if such a write does come.
struct DeferredReads {
  struct Read {
    Read(const MemoryAccess& event, LaneMask its_lanes)
        : lanes(its_lanes),
          range(event.range),
          length(event.length),
          first_offset(event.first_offset),
          distances(event.distances) {}

    ShadowAccess access;  ///< Its agent is the warp's first thread.
    LaneMask lanes;
    ByteRange range;
    std::uint64_t length;
    std::uint64_t first_offset;
    std::array<std::int32_t, warp_size> distances;
  };

  std::vector<Read> reads;
  ByteRange read;     ///< Covers all of `reads`.
  ByteRange written;  ///< Covers the writes since the last barrier of the whole block.
  ByteRange written_asynchronously;

  void pass_barrier() {
    reads.clear();
    read = written = {};
  }
};

}  // namespace ptxstep::ptx
