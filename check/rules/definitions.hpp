#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// The instructions that write each of a kernel's registers, regardless of control flow.
class Definitions {
 public:
  explicit Definitions(const LoweredKernel& of);

  std::span<const InstructionUses* const> writers_of(Slot slot) const;
  /// Returns null unless the register has exactly one writer, and that writer has no guard.
  const InstructionUses* only_writer_of(Slot slot) const;
  /// The bits of an operand that is a literal, or a register that is only ever set to a literal.
  std::optional<std::uint64_t> constant_in(const InstructionUses& uses, Slot operand,
                                           std::uint32_t width) const;

  const Op& op_of(const InstructionUses& uses) const { return kernel.ops[uses.end_op - 1]; }
  const Origin& origin_of(const InstructionUses& uses) const {
    return kernel.origins[op_of(uses).origin];
  }

  const LoweredKernel& kernel;

 private:
  std::unordered_map<Slot, std::vector<const InstructionUses*>> writers_;
};

}  // namespace ptxstep::ptx
