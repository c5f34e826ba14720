#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ptx/analysis/control_flow.hpp"

namespace ptxstep::ptx {

/// An `add` or `sub` that is fused with a multiply, so that the product is not rounded.
struct FusedSum {
  std::uint32_t multiply = 0;  ///< The position of the `mul`, or of an approximate `div` or `rcp`.
  std::uint32_t operand = 0;   ///< Which source holds the product: 0 or 1.
  bool negated = false;        ///< The product is negated before the sum reads it.
};

struct Contractions {
  std::map<std::uint32_t, FusedSum> sums;  ///< Keyed by the position of the sum.
  /// Maps the position of each fused multiply to whether one of its factors may be overwritten
  /// before the last sum that uses the product.
  std::map<std::uint32_t, bool> multiplies;
};

/// Finds the multiplies and sums that ptxas fuses, by the rules in docs/contraction.md. In the
/// order of `blocks`, each multiply comes before its sums.
Contractions find_contractions(const Body& body, const std::vector<BasicBlock>& blocks);

}  // namespace ptxstep::ptx
