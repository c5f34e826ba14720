#pragma once

#include <optional>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// What tells one launch from another, leaving out its addresses.
struct LaunchIdentity {
  Digest kernel;
  Digest shape;
  Digest inputs;
};

LaunchIdentity identity_of(const Launch& launch);

/// A launch of each side, or one that only one side has.
struct LaunchPair {
  std::optional<std::size_t> a;
  std::optional<std::size_t> b;

  friend bool operator==(const LaunchPair&, const LaunchPair&) = default;
};

/// Lines up two series, in order: by kernel, and among launches of one kernel by shape and inputs.
/// Where both have as many left over between two matches, those are paired too.
std::vector<LaunchPair> match_launches(const std::vector<LaunchIdentity>& a,
                                       const std::vector<LaunchIdentity>& b);

}  // namespace ptxstep
