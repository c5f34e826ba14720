#pragma once

#include <optional>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Whether the first operand is a destination. This works for unknown instructions too.
bool has_destination(const Instruction& instruction);

/// The register that an operand names or takes its address from.
std::optional<Symbol> register_of(const Body& body, const Instruction& instruction,
                                  const Operand& operand);

std::vector<Symbol> registers_written(const Body& body, const Instruction& instruction);
/// The guard predicate is not included. A register that is read twice is listed twice.
std::vector<Symbol> registers_read(const Body& body, const Instruction& instruction);

}  // namespace ptxstep::ptx
