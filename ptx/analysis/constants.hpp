#pragma once

#include <set>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// The registers whose value an assembler knows: each is written once, by plain arithmetic on
/// numbers and on other such registers.
std::set<Symbol> constant_registers(const Body& body);

bool is_constant_operand(const Body& body, const Instruction& instruction, const Operand& operand,
                         const std::set<Symbol>& constants);

}  // namespace ptxstep::ptx
