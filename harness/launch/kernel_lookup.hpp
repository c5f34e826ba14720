#pragma once

#include <string>

#include "harness/compile/compiler.hpp"

namespace ptxstep {

/// The symbol of the kernel that `wanted` names, or of the only kernel if it is empty. Throws
/// InputError, listing the kernels that exist, if none or several fit. `place` starts the message.
std::string find_kernel_symbol(const Compiled& compiled, const std::string& wanted,
                               std::string_view place);

/// The kernels of a module, and its templates, one to a line.
std::string list_kernels(const std::shared_ptr<const Code>& code);

}  // namespace ptxstep
