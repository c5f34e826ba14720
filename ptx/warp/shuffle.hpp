#pragma once

#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

enum class ShuffleMode : std::uint8_t { Up, Down, Butterfly, Index };

struct ShuffleSource {
  unsigned lane = 0;  ///< The reading lane itself, if the requested lane is out of range.
  bool is_in_range = false;
};

inline ShuffleSource shuffle_source(ShuffleMode mode, unsigned lane, unsigned b, unsigned c) {
  const unsigned segment = (c >> 8) % warp_size;
  const unsigned bound = (lane & segment) | (c % warp_size & ~segment);
  b %= warp_size;
  if (mode == ShuffleMode::Up) {
    return {lane >= bound + b ? lane - b : lane, lane >= bound + b};
  }
  unsigned source = (lane & segment) | (b & ~segment);
  if (mode != ShuffleMode::Index) {
    source = mode == ShuffleMode::Down ? lane + b : lane ^ b;
  }
  return {source <= bound ? source : lane, source <= bound};
}

}  // namespace ptxstep::ptx
