#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ptx/analysis/control_flow.hpp"

namespace ptxstep::ptx {

/// An `add` or `sub` that takes one operand from a multiply without rounding it.
struct FusedSum {
  std::uint32_t multiply = 0;  ///< The position of the `mul`, or of an approximate `div` or `rcp`.
  std::uint32_t operand = 0;   ///< Which source holds the product: 0 or 1.
  bool negated = false;        ///< The product was negated on the way.
};

struct Contractions {
  std::map<std::uint32_t, FusedSum> sums;  ///< By position.
  /// The fused multiplies, each with whether a factor may be overwritten before its last sum.
  std::map<std::uint32_t, bool> multiplies;
};

/// The pairs that ptxas fuses, by the rules in docs/contraction.md. In the order of `blocks`, each
/// multiply comes before its sums.
Contractions find_contractions(const Body& body, const std::vector<BasicBlock>& blocks);

}  // namespace ptxstep::ptx
