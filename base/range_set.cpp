#include "base/range_set.hpp"

#include <algorithm>
#include <numeric>

namespace ptxstep {

RangeSet::RangeSet(std::vector<ByteRange> ranges) {
  if (!std::ranges::is_sorted(ranges, {}, &ByteRange::begin)) {
    std::ranges::sort(ranges, {}, &ByteRange::begin);
  }
  for (const ByteRange& range : ranges) {
    if (range.is_empty()) {
      continue;
    }
    if (!ranges_.empty() && range.begin <= ranges_.back().end) {
      ranges_.back().cover(range.begin, range.end);
    } else {
      ranges_.push_back(range);
    }
  }
}

std::uint64_t RangeSet::size() const {
  return std::accumulate(ranges_.begin(), ranges_.end(), std::uint64_t{0},
                         [](auto sum, const ByteRange& range) { return sum + range.size(); });
}

bool RangeSet::contains(std::uint64_t number) const {
  const auto next = std::ranges::upper_bound(ranges_, number, {}, &ByteRange::end);
  return next != ranges_.end() && next->begin <= number;
}

RangeSet RangeSet::coarsened(std::size_t max_ranges) const {
  if (ranges_.size() <= max_ranges) {
    return *this;
  }
  std::vector<ByteRange> gaps =
      (RangeSet(ranges_.front().begin, ranges_.back().end) - *this).ranges_;
  std::ranges::sort(gaps, {},
                    [](const ByteRange& gap) { return std::pair(gap.size(), gap.begin); });
  gaps.resize(ranges_.size() - max_ranges);
  return *this | RangeSet(std::move(gaps));
}

RangeSet operator|(const RangeSet& a, const RangeSet& b) {
  std::vector<ByteRange> both;
  std::ranges::merge(a.ranges_, b.ranges_, std::back_inserter(both), {}, &ByteRange::begin,
                     &ByteRange::begin);
  return RangeSet(std::move(both));
}

RangeSet operator&(const RangeSet& a, const RangeSet& b) {
  const bool a_has_fewer = a.ranges_.size() < b.ranges_.size();
  const std::vector<ByteRange>& many = a_has_fewer ? b.ranges_ : a.ranges_;
  RangeSet common;
  for (const ByteRange& range : a_has_fewer ? a.ranges_ : b.ranges_) {
    for (auto other = std::ranges::upper_bound(many, range.begin, {}, &ByteRange::end);
         other != many.end() && other->begin < range.end; ++other) {
      common.ranges_.push_back(
          {std::max(range.begin, other->begin), std::min(range.end, other->end)});
    }
  }
  return common;
}

RangeSet operator-(const RangeSet& a, const RangeSet& b) {
  std::vector<ByteRange> outside{{0, UINT64_MAX}};
  for (const ByteRange& range : b.ranges_) {
    outside.back().end = range.begin;
    outside.push_back({range.end, UINT64_MAX});
  }
  return a & RangeSet(std::move(outside));
}

Blob overlay(const Blob& under, const Blob& over, const RangeSet& addresses, std::uint64_t start) {
  std::vector<Blob::Page> changes;
  for (const std::uint64_t index : differing_pages(under, over)) {
    const std::uint64_t begin = start + index * page_size;
    const RangeSet taken = addresses & RangeSet(begin, begin + under.page_length(index));
    if (taken.size() == under.page_length(index)) {
      const Blob::Page* page = over.find_page(index);
      changes.push_back(page != nullptr ? *page : Blob::Page{.index = index});
    } else if (!taken.is_empty()) {
      Bytes bytes = under.read_page(index);
      const Bytes theirs = over.read_page(index);
      for (const ByteRange& range : taken.ranges()) {
        std::memcpy(&bytes[range.begin - begin], &theirs[range.begin - begin], range.size());
      }
      changes.push_back(make_page(index, bytes));
    }
  }
  return under.with_pages(changes);
}

}  // namespace ptxstep
