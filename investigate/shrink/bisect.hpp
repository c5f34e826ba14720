#pragma once

#include <functional>

#include "base/range_set.hpp"

namespace ptxstep::shrink {

struct Bisection {
  /// Removes a part if the failure does without it, and says whether it did.
  std::function<bool(const RangeSet&)> try_removing;
  /// The pieces to try when a part is needed. None if it is small enough to keep.
  std::function<std::vector<RangeSet>(const RangeSet&)> split;
  std::function<bool()> must_stop;
};

/// Tries to remove ever smaller parts of `whole`, the largest first. False if it had to stop.
bool bisect(const RangeSet& whole, const Bisection& how);

/// Two halves that part at a multiple of `unit` from `origin`, or none if it lies within one unit.
std::vector<RangeSet> halves_of(const RangeSet& set, std::uint64_t unit, std::uint64_t origin = 0);

}  // namespace ptxstep::shrink
