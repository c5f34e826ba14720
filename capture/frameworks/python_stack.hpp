#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ptxstep {

/// The first call takes the dynamic loader's lock, so the caller must hold no locks.
void find_python();

/// The two functions below read this thread's frames, and find none except in CPython 3.9 to 3.14.
/// This one returns a quick hash of the frames, or 0 if there are none.

/// It is the same whenever the frames are, and 0 if there are none. It is quick.
std::uint64_t hash_python_stack(std::size_t max_frames);

/// "FILE:LINE in FUNCTION" for each frame, the innermost first.
std::vector<std::string> describe_python_stack(std::size_t max_frames);

}  // namespace ptxstep
