#pragma once

#include <vector>

#include "base/byte_range.hpp"
#include "check/races/shadow_access.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// Most reads of shared memory lie between two barriers with no write near them, and can race with
/// nothing. So they are only listed, and looked at one by one if such a write does come.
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
  ByteRange read;     ///< Holds all of those.
  ByteRange written;  ///< Since the last barrier of the whole block.
  ByteRange written_asynchronously;

  void pass_barrier() {
    reads.clear();
    read = written = {};
  }
};

}  // namespace ptxstep::ptx
