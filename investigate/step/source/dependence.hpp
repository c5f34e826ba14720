#pragma once

#include "investigate/step/source/statements.hpp"

namespace ptxstep {

/// A backward slice: these statements, and those that may decide what they compute or whether they
/// run. It goes by names, and so may hold more than it must.
std::set<std::size_t> statements_behind(const Statements& statements, std::set<std::size_t> slice);

}  // namespace ptxstep
