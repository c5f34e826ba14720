#pragma once

#include <cstdint>

namespace ptxstep::stand_in {

/// For cuMemFree, which has waited for all work.
void free_pooled_at_once(std::uint64_t address);

std::uint64_t handle_types_of_block(std::uint64_t address);

}  // namespace ptxstep::stand_in
