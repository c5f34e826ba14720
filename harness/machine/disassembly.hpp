#pragma once

#include "base/finding.hpp"
#include "ptx/container/machine_code.hpp"

namespace ptxstep {

/// Gives each finding that has a `pc` the instructions around it, if nvdisasm is there and can.
void add_disassembly(const ptx::MachineCode& code, std::span<Finding> findings);

}  // namespace ptxstep
