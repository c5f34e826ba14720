#pragma once

#include <string_view>

// The races that the ISA forbids, but that GPUs honour and widely used code relies on.
// docs/memory-model.md says which code that is.

namespace ptxstep::ptx::idiom {

constexpr std::string_view equal_stores =
    "threads store the same value to one place, with nothing to order them";
constexpr std::string_view first_guess =
    "a plain load reads an address that other threads compare and swap, as at the start of a CAS "
    "loop";
constexpr std::string_view plain_flag =
    "a plain store just after a fence raises a flag that another thread spins on";
constexpr std::string_view counter_reset =
    "a plain store resets a counter, after seeing its last atomic but with no fence";
constexpr std::string_view relaxed_arrival =
    "a write follows reads that only a relaxed arrival has released";
constexpr std::string_view refill =
    "an asynchronous write follows finished accesses, with no fence.proxy.async between them";
constexpr std::string_view group_scratch =
    "cooperative groups reuse their scratch memory, with only their own flags in between";
constexpr std::string_view unfinished_copy =
    "the block exits without waiting for a copy to or from its own shared memory";

}  // namespace ptxstep::ptx::idiom
