#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ptxstep {

/// The first call needs the loader's lock, so it must come while the caller holds none of its own.
void find_python();

/// Both read this thread's own frames, and find none unless it runs CPython 3.9 to 3.14.

/// It is the same whenever the frames are, and 0 if there are none. It is quick.
std::uint64_t hash_python_stack(std::size_t max_frames);

/// "FILE:LINE in FUNCTION" for each frame, the innermost first.
std::vector<std::string> describe_python_stack(std::size_t max_frames);

}  // namespace ptxstep
