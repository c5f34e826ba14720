#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/analysis/control_flow.hpp"

namespace ptxstep::ptx {

/// Where a source operand's value comes from, after copy propagation.
struct SourceValue {
  /// The position of the instruction that defines the value, if there is only one candidate.
  std::optional<std::uint32_t> producer;
  /// The last `neg.ftz` that the value passed through. Unlike other copies, ptxas keeps it, and it
  /// counts as the value's one reader.
  std::optional<std::uint32_t> flushed_by;
  bool negated = false;
  bool is_constant = false;
  bool is_in_constant_bank = false;  ///< A parameter, or a `.const` word at a fixed address.
  const Operand* literal = nullptr;

  /// Returns 1 or -1 if the value is that literal in the floating-point `type`.
  std::optional<int> unit_sign(Type type) const;
};

struct SimplifiedInstruction {
  bool is_live = false;  ///< False for dead code and for fully propagated copies.
  bool is_guarded = false;
  bool is_flushing_copy = false;  ///< A `neg.ftz` that is propagated like a copy.
  /// Numbers the straight-line code: instructions with no branch between them, not even one that
  /// ptxas adds, have the same number.
  std::uint32_t stretch = 0;
  /// The number of reads by live instructions. Reaching a join or a guarded write counts as one.
  std::uint32_t reads = 0;
  std::vector<SourceValue> sources;  ///< One for each operand after the first.
};

/// Models the body as ptxas has it just before fusion, with one entry for each instruction. Copies,
/// identities and constant guards are propagated, and dead code is removed. Common subexpressions
/// are not yet merged, nor branches removed.
std::vector<SimplifiedInstruction> simplify(const Body& body,
                                            const std::vector<BasicBlock>& blocks);

}  // namespace ptxstep::ptx
