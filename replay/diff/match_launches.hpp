#pragma once

#include <optional>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Digests that identify a launch, independently of its addresses.
struct LaunchIdentity {
  Digest kernel;
  Digest shape;
  Digest inputs;
  std::uint64_t output_elements = 0;  ///< Only for an operator. Zero if not known.
};

LaunchIdentity identity_of(const Launch& launch);

/// A launch of each side, or one that only one side has.
struct LaunchPair {
  std::optional<std::size_t> a;
  std::optional<std::size_t> b;

  friend bool operator==(const LaunchPair&, const LaunchPair&) = default;
};

/// Aligns two sequences of launches, in order: by kernel, then by shape and inputs. If both sides
/// have the same number of unmatched launches between two matches, those are paired too.
std::vector<LaunchPair> match_launches(const std::vector<LaunchIdentity>& a,
                                       const std::vector<LaunchIdentity>& b);

}  // namespace ptxstep
