#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "ptx/container/module_info.hpp"

// A damaged cubin throws InputError with the cause; the caller knows which file to name.

namespace ptxstep::ptx {

/// A linked cubin may hold a function's address as a plain number, with no relocation.
ModuleInfo describe_cubin(ByteSpan cubin);

/// Returns the SM version, such as 90.
int cubin_architecture(ByteSpan cubin);

/// Returns the PTX that a build with line information embeds: one module, or one per separately
/// compiled unit. Lines keep their numbers. Comments are blank, and so are a unit's `.loc`
/// directives.
std::vector<std::string> embedded_ptx(ByteSpan cubin);

}  // namespace ptxstep::ptx
