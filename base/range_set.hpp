#pragma once

#include <utility>
#include <vector>

#include "base/blob.hpp"
#include "base/byte_range.hpp"

namespace ptxstep {

/// A set of numbers, such as addresses, held as ranges that rise and do not touch.
class RangeSet {
 public:
  RangeSet() = default;
  RangeSet(std::uint64_t begin, std::uint64_t end) : RangeSet(std::vector{ByteRange{begin, end}}) {}
  /// They may be empty, overlap, and come in any order.
  explicit RangeSet(std::vector<ByteRange> ranges);

  const std::vector<ByteRange>& ranges() const { return ranges_; }
  bool is_empty() const { return ranges_.empty(); }
  /// How many numbers it holds.
  std::uint64_t size() const;
  bool contains(std::uint64_t number) const;

  /// The same with its narrowest gaps filled, until it has at most that many ranges.
  RangeSet coarsened(std::size_t max_ranges) const;

  friend RangeSet operator|(const RangeSet& a, const RangeSet& b);
  friend RangeSet operator&(const RangeSet& a, const RangeSet& b);
  friend RangeSet operator-(const RangeSet& a, const RangeSet& b);
  friend bool operator==(const RangeSet&, const RangeSet&) = default;

 private:
  std::vector<ByteRange> ranges_;
};

/// `under`, with the bytes of `over` at those addresses. Both have one size, and lie at `start`.
Blob overlay(const Blob& under, const Blob& over, const RangeSet& addresses, std::uint64_t start);

}  // namespace ptxstep
