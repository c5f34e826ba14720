#pragma once

#include <optional>

#include "base/files.hpp"

namespace ptxstep {

/// The folder of the program or library that ptxstep's own code was loaded from.
fs::path own_folder();

/// Where ptxstep is installed, such as /usr or a Python environment. A build folder has none.
std::optional<fs::path> own_prefix();

/// The installed examples, or those of the checkout that holds this build.
std::optional<fs::path> find_examples();

}  // namespace ptxstep
