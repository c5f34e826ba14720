#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// Which instructions write each of a kernel's registers, whatever the paths between them.
class Definitions {
 public:
  explicit Definitions(const LoweredKernel& of);

  std::span<const InstructionUses* const> writers_of(Slot slot) const;
  /// Null unless there is exactly one, and it has no guard.
  const InstructionUses* only_writer_of(Slot slot) const;
  /// The bits of an operand that is a literal, or a register that is only ever set to one.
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
