#pragma once

#include <utility>
#include <vector>

#include "base/blob.hpp"
#include "base/byte_range.hpp"

namespace ptxstep {

/// A set of numbers, such as addresses, held as sorted ranges that neither overlap nor touch.
class RangeSet {
 public:
  RangeSet() = default;
  RangeSet(std::uint64_t begin, std::uint64_t end) : RangeSet(std::vector{ByteRange{begin, end}}) {}
  /// The ranges may be empty, overlap, and come in any order.
  explicit RangeSet(std::vector<ByteRange> ranges);

  const std::vector<ByteRange>& ranges() const { return ranges_; }
  bool is_empty() const { return ranges_.empty(); }
  /// How many numbers it holds.
  std::uint64_t size() const;
  bool contains(std::uint64_t number) const;

  /// Returns a copy with the narrowest gaps filled, so that it has at most `max_ranges` ranges.
  RangeSet coarsened(std::size_t max_ranges) const;

  friend RangeSet operator|(const RangeSet& a, const RangeSet& b);
  friend RangeSet operator&(const RangeSet& a, const RangeSet& b);
  friend RangeSet operator-(const RangeSet& a, const RangeSet& b);
  friend bool operator==(const RangeSet&, const RangeSet&) = default;

 private:
  std::vector<ByteRange> ranges_;
};

/// Returns `under` with `over`'s bytes at `addresses`. Both have the same size and lie at `start`.
Blob overlay(const Blob& under, const Blob& over, const RangeSet& addresses, std::uint64_t start);

}  // namespace ptxstep
