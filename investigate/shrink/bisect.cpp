#include "investigate/shrink/bisect.hpp"

#include <map>

namespace ptxstep::shrink {

bool bisect(const RangeSet& whole, const Bisection& how) {
  std::multimap<std::uint64_t, RangeSet, std::greater<>> waiting;
  if (!whole.is_empty()) {
    waiting.emplace(whole.size(), whole);
  }
  while (!waiting.empty() && !how.must_stop()) {
    const RangeSet part = std::move(waiting.extract(waiting.begin()).mapped());
    if (!how.try_removing(part)) {
      for (const RangeSet& piece : how.split(part)) {
        waiting.emplace(piece.size(), piece);
      }
    }
  }
  return waiting.empty();
}

std::vector<RangeSet> halves_of(const RangeSet& set, std::uint64_t unit, std::uint64_t origin) {
  std::uint64_t left = set.size() / 2;
  auto range = set.ranges().begin();
  for (; left >= range->size(); ++range) {
    left -= range->size();
  }
  const std::uint64_t middle = origin + align_down(range->begin + left - origin, unit);
  for (const std::uint64_t at : {middle, middle + unit}) {
    if (set.ranges().front().begin < at && at < set.ranges().back().end) {
      return {set & RangeSet(0, at), set - RangeSet(0, at)};
    }
  }
  return {};
}

}  // namespace ptxstep::shrink
