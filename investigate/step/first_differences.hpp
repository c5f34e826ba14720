#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

// Finds where two builds start to differ without pairing their instructions. A step is known by
// what it gives in all of a block's threads together, which two steps seldom share by chance.

namespace ptxstep {

/// What one build computes, on the way to its outputs, that the other does not.
struct UniqueSteps {
  /// Those whose operands the other build has too, the earliest first, and one for each site.
  std::vector<ValueRef> first;
  /// The origins of all of them, by site.
  std::map<const ptx::TraceSite*, ptx::Origin> all;
};

struct FirstDifferences {
  UniqueSteps a;
  UniqueSteps b;
  bool is_control_flow = false;  ///< They lie behind branches that the builds take differently.
};

/// In the thread's block. Nothing if that takes too many steps.
std::optional<FirstDifferences> find_first_differences(Pairing& sides, std::uint64_t thread);

/// In their stead: the steps of a divergence come first, and any step may differ.
FirstDifferences assume_first_differences(const Pairing& sides,
                                          const std::optional<Divergence>& divergence);

}  // namespace ptxstep
