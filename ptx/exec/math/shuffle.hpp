#pragma once

#include <array>
#include <optional>

#include "ptx/exec/op.hpp"

namespace ptxstep::ptx {

enum class ShuffleMode : std::uint8_t { Up, Down, Butterfly, Index };

/// The lane to read, unless it is out of range.
inline std::optional<unsigned> shuffle_source(ShuffleMode mode, unsigned lane, unsigned b,
                                              unsigned c) {
  const unsigned segment = (c >> 8) % warp_size;
  const unsigned bound = (lane & segment) | (c % warp_size & ~segment);
  b %= warp_size;
  if (mode == ShuffleMode::Up) {
    return lane >= bound + b ? std::optional(lane - b) : std::nullopt;
  }
  const std::array sources{lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
  const unsigned source = sources.at(static_cast<std::size_t>(mode) - 1);
  return source <= bound ? std::optional(source) : std::nullopt;
}

}  // namespace ptxstep::ptx
