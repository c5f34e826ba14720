#pragma once

#include <string>
#include <vector>

#include "ptx/trace/editor.hpp"

// Each function returns the module's text, with the kernel changed to write to TraceControl::data.

namespace ptxstep::ptx {

/// Each thread writes a 32-bit hash of the values and addresses that it stored, or zero for none.
/// The order and width of the stores do not matter, so builds can be compared. Only stores in the
/// TraceControl's range count. With `variable`, that range is relative to the variable's start.
std::string instrument_for_hashes(const TracedKernel& kernel, const TraceTarget& target,
                                  std::string_view variable = {});

/// With this bit in TraceControl::count, the hashes also cover data that reaches global memory
/// through a Role::UntracedStore.
constexpr std::uint64_t with_hidden_stores = 1ULL << 62;

/// Each thread in the TraceControl's range writes a Record of each step, while there is room.
std::string instrument_for_records(const TracedKernel& kernel, const TraceTarget& target,
                                   Detail detail);

/// Each thread writes a Suspect before its first trap, misaligned access, shared access beyond
/// `shared_end`, or global access outside `mapped` and the module's variables.
std::string instrument_for_suspects(const TracedKernel& kernel, const TraceTarget& target,
                                    const std::vector<ByteRange>& mapped, std::uint64_t shared_end);

}  // namespace ptxstep::ptx
