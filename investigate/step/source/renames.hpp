#pragma once

#include "investigate/step/source/statements.hpp"

namespace ptxstep {

std::set<std::string> names_in(const Statements& statements);

/// Gives what `b` declares under a new name the name that it has in `a`. It leaves alone the names
/// within `symbol`, by which the kernel is launched.
void undo_renames(const Statements& a, Statements& b, std::string_view symbol);

}  // namespace ptxstep
