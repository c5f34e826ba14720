#pragma once

// What capture knows of the frameworks and launchers that programs run under.

#include <cstdint>
#include <optional>
#include <string>

#include "base/process.hpp"

namespace ptxstep {

/// This process's rank, if torchrun, mpirun or srun started it as one of several.
std::optional<std::uint64_t> rank_in_job();

/// The documented variables that make frameworks allocate each tensor by itself.
Environment environment_without_pooling(const fs::path& scratch);

}  // namespace ptxstep
