#pragma once

#include <array>

#include "ptx/events/access.hpp"
#include "ptx/exec/machine/fault.hpp"

// Every access to memory passes through here, to be checked and turned into a host pointer.

namespace ptxstep::ptx {

using HostPointers = std::array<std::byte*, warp_size>;

/// Raises a fault if the access is out of bounds or misaligned.
std::byte* locate(const Site& site, const Access& access, std::uint64_t address);

/// The same for `length` bytes, which need the alignment `access.size`.
std::byte* locate_range(const Site& site, const Access& access, std::uint64_t address,
                        std::uint64_t length);

/// The same for each of `lanes`, at the address in the op's first slot plus its offset. The lowest
/// lane that fails raises the fault.
void locate_lanes(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                  HostPointers& pointers);

/// The same where the lanes are known not to point near one another.
void locate_one_by_one(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                       HostPointers& pointers);

}  // namespace ptxstep::ptx
