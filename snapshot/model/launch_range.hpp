#pragma once

#include <cstdint>
#include <string_view>

namespace ptxstep {

/// Launches `first` to `last`, counted from 0.
struct LaunchRange {
  std::uint64_t first = 0;
  std::uint64_t last = UINT64_MAX;

  bool contains(std::uint64_t launch) const { return first <= launch && launch <= last; }
  /// Returns the range's exclusive end, clamped to `count` launches.
  std::uint64_t end_within(std::uint64_t count) const { return last < count ? last + 1 : count; }
  bool is_everything() const { return first == 0 && last == UINT64_MAX; }
};

/// Parses "N", "N-M" or "N-".
LaunchRange parse_launch_range(std::string_view text);

}  // namespace ptxstep
