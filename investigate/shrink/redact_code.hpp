#pragma once

#include "investigate/shrink/plan.hpp"

namespace ptxstep::shrink {

/// A binary cannot be cut to some kernels. Code that has no PTX keeps its own in any case.
enum class Binaries { Drop, Keep };

/// The plan without the user's paths, and without the kernels that its launches do not run. Its
/// notes say what could not be taken out.
Plan with_code_redacted(Plan plan, Binaries binaries);

}  // namespace ptxstep::shrink
