#pragma once

#include <optional>
#include <string>

#include "replay/diff/buffer_matching.hpp"

namespace ptxstep {

// These functions describe how two launches differed before they ran, if they did.

std::optional<std::string> shape_difference(const LaunchShape& a, const LaunchShape& b);

/// Pointers compare as buffer plus offset. Bytes that the kernel is known not to load do not count.
std::optional<std::string> parameter_difference(const Launch& a, const Launch& b,
                                                const BufferMatching& matching);

/// Returns, for each of the launch's buffers, whether its contents can have affected the result.
std::vector<bool> buffers_that_may_be_read(const Launch& launch);

}  // namespace ptxstep
