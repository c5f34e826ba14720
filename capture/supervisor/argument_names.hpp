#pragma once

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// A tensor that the guest found through parameter N is called `arg[N]`. Where the kernel's source
/// is known, this gives it the parameter's own name, and makes it an input if that is `const`.
void name_arguments_from_source(const Launch& launch, Operator& step);

}  // namespace ptxstep
