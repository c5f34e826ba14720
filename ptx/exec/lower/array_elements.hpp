#pragma once

#include <deque>
#include <string>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Rewrites operands such as `table[3]` and `table[i+1]` as plain addresses, with instructions that
/// compute them, so that the checkers can follow each step. `names` owns the new names.
void spell_out_array_elements(const Module& module, Body& body, std::deque<std::string>& names);

}  // namespace ptxstep::ptx
