#pragma once

#include <string>
#include <vector>

#include "ptx/trace/editor.hpp"

// Each returns the module's text, with its kernel changed to write to the control block's `data`.

namespace ptxstep::ptx {

/// Each thread leaves a 32-bit hash of what it stored, and where. It is zero if the thread stored
/// nothing, and does not depend on the order or the width of the stores, so it compares across
/// builds. Only stores to the control block's addresses count. With `variable`, those count from
/// its start.
std::string instrument_for_hashes(const TracedKernel& kernel, const TraceTarget& target,
                                  std::string_view variable = {});

/// With this bit in `count`, the hashes also cover what reaches global memory by hidden stores.
constexpr std::uint64_t with_hidden_stores = 1ULL << 62;

/// The control block's threads leave a Record of each step, for as long as there is room.
std::string instrument_for_records(const TracedKernel& kernel, const TraceTarget& target,
                                   Detail detail);

/// A thread leaves a Suspect before its first trap, misaligned access, access beyond `shared_end`,
/// or global one outside `mapped` and the module's variables.
std::string instrument_for_suspects(const TracedKernel& kernel, const TraceTarget& target,
                                    const std::vector<ByteRange>& mapped, std::uint64_t shared_end);

}  // namespace ptxstep::ptx
