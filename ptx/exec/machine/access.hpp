#pragma once

#include <array>

#include "ptx/exec/machine/fault.hpp"

// Every access to memory passes through here, to be checked and turned into a host pointer.

namespace ptxstep::ptx {

enum class AccessKind : std::uint8_t { Load, Store, Atomic };

/// Such as "load from".
std::string_view verb_for(AccessKind kind);

/// What an access still has to wait for, on a GPU, when its instruction ends. Here it is made at
/// once.
enum class Asynchrony : std::uint8_t {
  None,
  Copy,  ///< A cp.async group.
  BulkGroup,
  Signalled,  ///< An mbarrier.
  Matrix,     ///< A wgmma group.
};

struct Access {
  AccessKind kind = AccessKind::Load;
  Space space = Space::Generic;
  std::uint32_t size = 0;  ///< A power of two, which is also the alignment that it needs.
  Asynchrony asynchrony = Asynchrony::None;
};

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
