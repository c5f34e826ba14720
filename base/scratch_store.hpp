#pragma once

#include <cstdint>

namespace ptxstep {

/// Sets how many bytes of `make_page`'s pages may stay in memory. The rest go to a file.
void set_scratch_memory_budget(std::uint64_t bytes);

}  // namespace ptxstep
