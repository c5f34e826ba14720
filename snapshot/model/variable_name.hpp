#pragma once

#include <string>

namespace ptxstep {

/// A variable's name as its source has it. The symbol of one that is private to its file also holds
/// the file's name and a hash, which any edit may change.
std::string name_in_source(const std::string& symbol);

}  // namespace ptxstep
