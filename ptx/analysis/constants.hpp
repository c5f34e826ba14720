#pragma once

#include <set>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Returns the registers whose values ptxas knows at compile time. Each is written once, by plain
/// arithmetic on literals and on other such registers.
std::set<Symbol> constant_registers(const Body& body);

bool is_constant_operand(const Body& body, const Instruction& instruction, const Operand& operand,
                         const std::set<Symbol>& constants);

}  // namespace ptxstep::ptx
