#pragma once

#include <array>

#include "ptx/events/access.hpp"
#include "ptx/exec/machine/fault.hpp"

// Every access to memory passes through here, to be checked and turned into a host pointer.

namespace ptxstep::ptx {

using HostPointers = std::array<std::byte*, warp_size>;

/// Returns the host pointer for `address`. Faults if the access is out of bounds or misaligned.
std::byte* locate(const Site& site, const Access& access, std::uint64_t address);

/// Like `locate`, for `length` bytes that must be aligned to `access.size`.
std::byte* locate_range(const Site& site, const Access& access, std::uint64_t address,
                        std::uint64_t length);

/// Faults as `locate` would, but makes no access.
void check_unused_address(const Site& site, const Access& access, std::uint64_t address);

/// Like `locate`, for each of `lanes`, at the address in the op's first slot plus its offset. The
/// lowest lane that fails raises the fault.
void locate_lanes(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                  HostPointers& pointers);

/// Like `locate_lanes`, but skips the fast path for lanes whose addresses are close together.
void locate_one_by_one(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                       HostPointers& pointers);

}  // namespace ptxstep::ptx
