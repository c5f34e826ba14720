#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

// Finds where two builds start to differ without pairing their instructions. A step is identified
// by a hash of its results in all threads of a block, which two steps seldom share by chance.

namespace ptxstep {

/// What one build computes, on the way to its outputs, that the other does not.
struct UniqueSteps {
  /// The steps whose operands the other build also has: one for each site, the earliest first.
  std::vector<ValueRef> first;
  /// The source positions of all the unique steps, by site.
  std::map<const ptx::TraceSite*, ptx::Origin> all;
};

struct FirstDifferences {
  UniqueSteps a;
  UniqueSteps b;
  bool is_control_flow = false;  ///< The steps feed branches that the builds take differently.
};

/// Searches the thread's block. Returns nothing if the block runs too many steps.
std::optional<FirstDifferences> find_first_differences(Pairing& sides, std::uint64_t thread);

/// The fallback for that search: takes the divergence's steps as the first differences, and assumes
/// that any step may differ.
FirstDifferences assume_first_differences(const Pairing& sides,
                                          const std::optional<Divergence>& divergence);

}  // namespace ptxstep
