#pragma once

#include <string>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Checks a recorded launch's arguments against another kernel, as `run` checks a spec's. Throws
/// InputError if an argument does not fit. Returns a warning for each pointer whose element type no
/// longer matches its buffer's.
std::vector<std::string> check_recorded_arguments(const Launch& recorded,
                                                  const std::shared_ptr<const Code>& code,
                                                  const std::string& kernel);

}  // namespace ptxstep
