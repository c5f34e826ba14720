#pragma once

#include "ptx/container/module_info.hpp"

namespace ptxstep {

/// Whether a variable is an empty constant of libcu++, Thrust, CUB or CuTe, such as `thrust::seq`.
/// Including one of their headers gives a module dozens, and none holds a value.
bool is_library_tag(const ptx::VariableInfo& variable);

/// Whether a variable is one of cuRAND's read-only tables, which add over 200 KB to a module.
bool is_library_table(const ptx::VariableInfo& variable);

}  // namespace ptxstep
