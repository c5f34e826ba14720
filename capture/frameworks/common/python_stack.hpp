#pragma once

// These read Python's stack with no GIL. A `thread` is a PyThreadState, and null means this
// thread's. Another thread's stack may be read only while holding the GIL.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/finding.hpp"

namespace ptxstep {

struct PyObject;

/// Looks up the interpreter. The first call takes the loader's lock, so hold no other lock: a
/// library's constructor may launch a kernel.
void find_python();

/// False outside CPython 3.9 to 3.14, where the functions below find no frames.
bool python_stack_is_readable();

const void* this_python_thread();
const void* innermost_python_frame();

/// A hash that stays the same for as long as `read_python_stack` would. It is 0 for no frames.
std::uint64_t hash_python_stack(const void* thread = nullptr);

/// The frames, innermost first.
std::vector<HostLine> read_python_stack(const void* thread = nullptr);

bool is_running_python_function(const void* thread, std::string_view function);

/// Fills `found` with the first argument of this thread's frames of `function`, innermost first,
/// and returns how many. The function must not rebind the argument or use it in a closure.
std::size_t find_first_arguments(std::string_view function, std::span<PyObject*> found);

}  // namespace ptxstep
