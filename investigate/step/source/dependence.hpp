#pragma once

#include "investigate/step/source/statements.hpp"

namespace ptxstep {

/// Returns a backward slice: `slice`, and the statements that may decide what its statements
/// compute or whether they run. It matches by name, so it may include too much.
std::set<std::size_t> statements_behind(const Statements& statements, std::set<std::size_t> slice);

}  // namespace ptxstep
