#pragma once

#include <set>
#include <string>

#include "base/bytes.hpp"

namespace ptxstep::ptx {

/// Returns the kernels with an indirect call whose target comes from neither a vtable nor an
/// address that the kernel takes, and so must have been stored before the launch. Throws
/// InputError.
///
/// Only code built with -rdc or -G has such kernels. In other cubins a function pointer is an index
/// into a per-kernel table, which stays valid when the module is loaded again.
std::set<std::string> kernels_calling_stored_pointers(ByteSpan cubin);

}  // namespace ptxstep::ptx
