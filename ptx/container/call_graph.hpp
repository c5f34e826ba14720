#pragma once

#include <set>
#include <string>

#include "base/bytes.hpp"

namespace ptxstep::ptx {

/// The kernels of a cubin that make an indirect call which neither a vtable nor an address that
/// they take can account for, so that its target must have been stored before the launch.
///
/// Only code built with -rdc or -G has any. In other cubins a function pointer is an index into a
/// table of each kernel's own, which means the same in every loading. Throws InputError.
std::set<std::string> kernels_calling_stored_pointers(ByteSpan cubin);

}  // namespace ptxstep::ptx
