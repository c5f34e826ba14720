#pragma once

#include <memory>
#include <string>
#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// What a kernel's code relies on that no snapshot can hold, in words for Launch::gaps. Damaged
/// code has none. Answers are kept, so any thread may ask at every launch.
std::vector<std::string> gaps_in_code(const std::shared_ptr<const Code>& code,
                                      const std::string& kernel);

}  // namespace ptxstep
