#pragma once

#include "investigate/step/source/statements.hpp"

namespace ptxstep {

std::set<std::string> names_in(const Statements& statements);

/// Changes each renamed declaration in `b` back to its name in `a`. Names within `symbol` are kept,
/// because the kernel is launched by that symbol.
void undo_renames(const Statements& a, Statements& b, std::string_view symbol);

}  // namespace ptxstep
