#pragma once

#include "ptx/exec/machine/access.hpp"

// What asynchronous instructions do to memory that they have located.

namespace ptxstep::ptx {

void copy_located(const Site& site, std::byte* to, const std::byte* from, std::size_t size);

}  // namespace ptxstep::ptx
