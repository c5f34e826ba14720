#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/model/code.hpp"

namespace ptxstep {

/// What a kernel's code relies on that no snapshot can hold, as sentences for Launch::gaps.
/// Code that cannot be read has none. Answers are kept, so this may be asked at every launch.
std::vector<std::string> gaps_in_code(const std::shared_ptr<const Code>& code,
                                      const std::string& kernel);

}  // namespace ptxstep
