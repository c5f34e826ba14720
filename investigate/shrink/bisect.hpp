#pragma once

#include <functional>

#include "base/range_set.hpp"

namespace ptxstep::shrink {

struct Bisection {
  /// Removes a part if the failure still occurs without it. Returns whether it was removed.
  std::function<bool(const RangeSet&)> try_removing;
  /// Splits a part that could not be removed. Returns no pieces if it is small enough to keep.
  std::function<std::vector<RangeSet>(const RangeSet&)> split;
  std::function<bool()> must_stop;
};

/// Tries to remove ever smaller parts of `whole`, largest first. Returns false if stopped early.
bool bisect(const RangeSet& whole, const Bisection& how);

/// Splits `set` in two at a multiple of `unit` from `origin`. Empty if `set` lies within one unit.
std::vector<RangeSet> halves_of(const RangeSet& set, std::uint64_t unit, std::uint64_t origin = 0);

}  // namespace ptxstep::shrink
