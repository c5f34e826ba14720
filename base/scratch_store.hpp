#pragma once

#include <cstdint>

namespace ptxstep {

/// How much of the pages that `make_page` keeps may stay in memory. The rest go to a file.
void set_scratch_memory_budget(std::uint64_t bytes);

}  // namespace ptxstep
