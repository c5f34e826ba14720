#pragma once

#include "investigate/shrink/plan.hpp"

namespace ptxstep::shrink {

/// A binary is kept or dropped whole, with all its kernels. Code without PTX always keeps it.
enum class Binaries { Drop, Keep };

/// Removes the user's paths, and the kernels that the plan's launches do not run. The result's
/// notes say what could not be removed.
Plan with_code_redacted(Plan plan, Binaries binaries);

}  // namespace ptxstep::shrink
