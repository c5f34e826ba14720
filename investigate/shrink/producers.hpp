#pragma once

#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep::shrink {

/// An earlier launch that wrote some of a launch's inputs.
struct Producer {
  std::size_t launch = 0;
  RangeSet addresses;
};

/// For those addresses of a launch, the launches that last changed them, the latest first. What
/// the host wrote since, or copied from elsewhere, has none.
std::vector<Producer> find_producers(const Snapshot& snapshot, std::size_t launch,
                                     RangeSet addresses);

}  // namespace ptxstep::shrink
