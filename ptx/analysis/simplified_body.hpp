#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/analysis/control_flow.hpp"

namespace ptxstep::ptx {

/// Where a source's value comes from, behind any copies.
struct SourceValue {
  /// The position of the instruction that made it, if only one can have.
  std::optional<std::uint32_t> maker;
  /// The latest `neg.ftz` on the way. Unlike other copies it stays, and counts as the one reader.
  std::optional<std::uint32_t> flushed_by;
  bool negated = false;
  bool is_constant = false;
  bool is_in_constant_bank = false;  ///< A parameter, or a `.const` word at a fixed address.
  const Operand* literal = nullptr;

  /// Whether it is 1 or -1 as that floating-point type, and which.
  std::optional<int> unit_sign(Type type) const;
};

struct SimplifiedInstruction {
  bool is_live = false;  ///< False for a copy that every reader sees through, too.
  bool is_guarded = false;
  bool is_flushing_copy = false;  ///< A `neg.ftz` that its readers see through.
  /// Equal for instructions with no branch between them, not even one that ptxas adds.
  std::uint32_t stretch = 0;
  /// By live instructions. Reaching a join or a guarded write counts as one.
  std::uint32_t reads = 0;
  std::vector<SourceValue> sources;  ///< One for each operand after the first.
};

/// A body as ptxas sees it when it comes to fuse: copies, identities and constant guards are seen
/// through, and dead code is gone. Equal expressions are not yet merged, nor branches removed.
/// There is one entry for each position.
std::vector<SimplifiedInstruction> simplify(const Body& body,
                                            const std::vector<BasicBlock>& blocks);

}  // namespace ptxstep::ptx
