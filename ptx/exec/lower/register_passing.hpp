#pragma once

#include <deque>
#include <string>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Rewrites a body so that every argument and result travels in a .param variable, with loads and
/// stores around its calls and at its start and returns. `names` keeps the names that this adds.
void pass_registers_in_frames(const Module& module, const Function& function, Body& body,
                              std::deque<std::string>& names);

/// The name of the .param variable that a function's parameter or result travels in.
std::string carrier_name(const Variable& declared);

}  // namespace ptxstep::ptx
