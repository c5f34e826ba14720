#pragma once

#include <algorithm>
#include <cstdint>

namespace ptxstep {

/// A half-open range, which is empty by default.
struct ByteRange {
  std::uint64_t begin = UINT64_MAX;
  std::uint64_t end = 0;

  bool is_empty() const { return begin >= end; }
  std::uint64_t size() const { return is_empty() ? 0 : end - begin; }
  bool overlaps(const ByteRange& other) const { return begin < other.end && other.begin < end; }
  /// Widens the range to include [from, to).
  void cover(std::uint64_t from, std::uint64_t to) {
    begin = std::min(begin, from);
    end = std::max(end, to);
  }
  friend bool operator==(const ByteRange&, const ByteRange&) = default;
};

}  // namespace ptxstep
