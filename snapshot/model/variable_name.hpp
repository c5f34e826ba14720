#pragma once

#include <string>

namespace ptxstep {

/// Returns a variable's name as written in the source. The symbol of a variable with internal
/// linkage also holds the file's name and a hash, which any edit may change.
std::string name_in_source(const std::string& symbol);

}  // namespace ptxstep
