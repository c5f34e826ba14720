#pragma once

#include <memory>
#include <string>
#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Describes, for Launch::gaps, what a kernel relies on that no snapshot can hold. Empty for
/// damaged code. Thread-safe and cached, so it may be called at every launch.
std::vector<std::string> gaps_in_code(const std::shared_ptr<const Code>& code,
                                      const std::string& kernel);

}  // namespace ptxstep
