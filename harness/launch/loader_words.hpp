#pragma once

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// The offsets of the words in a variable of `size` bytes that only the driver's loader can fill
/// in, such as functions' addresses. Recorded contents must not replace them.
std::vector<std::uint64_t> loader_word_offsets(const Launch& launch, const std::string& symbol,
                                               std::uint64_t size);

}  // namespace ptxstep
