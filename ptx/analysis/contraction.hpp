#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ptx/analysis/control_flow.hpp"

namespace ptxstep::ptx {

/// An `add` or `sub` that takes one operand from a `mul` without rounding it.
struct FusedSum {
  std::uint32_t multiply = 0;  ///< The position of the `mul`.
  std::uint32_t operand = 0;   ///< Which source holds the product: 0 or 1.
  bool negated = false;        ///< The product passed through a `neg`.
};

struct Contractions {
  std::map<std::uint32_t, FusedSum> sums;  ///< By position.
  /// The fused multiplies, each with whether a factor is overwritten before its last sum.
  std::map<std::uint32_t, bool> multiplies;
};

/// The pairs that ptxas fuses, as its machine code shows: neither names a rounding, they agree on
/// .ftz, and every use of the product is such a sum in the same block. Of two products in one sum,
/// one with no other use is preferred, and then the first.
Contractions find_contractions(const Body& body, const std::vector<BasicBlock>& blocks);

}  // namespace ptxstep::ptx
