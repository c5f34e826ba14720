#pragma once

#include <deque>
#include <string>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Rewrites a body so that every argument and result is passed in a .param variable, with loads and
/// stores around its calls and at its start and returns. `names` owns the new names.
void pass_registers_in_frames(const Module& module, const Function& function, Body& body,
                              std::deque<std::string>& names);

/// Returns the name of the .param variable in which a parameter or a result is passed.
std::string carrier_name(const Variable& declared);

}  // namespace ptxstep::ptx
