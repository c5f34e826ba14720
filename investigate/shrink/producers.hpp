#pragma once

#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep::shrink {

/// An earlier launch that wrote some of a launch's inputs.
struct Producer {
  std::size_t launch = 0;
  RangeSet addresses;
};

/// Returns the launches that last changed these addresses before `launch`, latest first. Data that
/// the host has since written, or copied from elsewhere, has no producer.
std::vector<Producer> find_producers(const Snapshot& snapshot, std::size_t launch,
                                     RangeSet addresses);

}  // namespace ptxstep::shrink
