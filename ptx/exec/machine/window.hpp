#pragma once

#include "base/byte_range.hpp"
#include "ptx/events/events.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {

/// The range of valid addresses that contains an address, or is nearest to it.
struct Window {
  Space space = Space::Global;
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
  std::byte* host = nullptr;  ///< The host pointer for `begin`.
  MappedRegion* region = nullptr;
  const BlockState* owner = nullptr;

  bool allows(AccessKind kind) const {
    return kind == AccessKind::Load ||
           (space != Space::Parameter && (kind == AccessKind::Store || space != Space::Local));
  }
};

/// A GPU ignores the upper half of a shared or local address.
inline std::uint64_t address_mask(Space space) {
  return space == Space::Shared || space == Space::Local ? UINT32_MAX : UINT64_MAX;
}

inline Window shared_window_at(BlockState& own, std::uint64_t origin, std::uint64_t address) {
  const LaunchState& launch = *own.launch;
  BlockState* block = &own;
  const std::uint64_t rank = rank_named_by(address - origin);
  if (rank < own.cluster->blocks.size()) {
    block = &own.cluster->blocks[rank];
    origin = address - shared_offset_of(address);
  }
  return {.space = Space::Shared,
          .begin = origin + launch.shared_begin,
          .size = block->live_warps != 0 ? launch.shared_end - launch.shared_begin : 0,
          .host = block->shared.data() + launch.shared_begin,
          .owner = block};
}

inline Window window_at(Warp& warp, unsigned lane, Space space, std::uint64_t address) {
  const LaunchState& launch = *warp.block->launch;
  Space found = space == Space::Generic ? space_at(address) : space;
  if (space == Space::Parameter && space_at(address) != Space::Parameter) {
    found = Space::Local;  // A function's parameters are in its frame.
  }
  const std::uint64_t origin = space == Space::Generic ? window_of(found) : 0;
  if (found == Space::Shared) {
    return shared_window_at(*warp.block, origin, address);
  }
  if (found == Space::Local) {
    return {found, origin, warp.stacks[lane].size(), warp.stacks[lane].data()};
  }
  if (found == Space::Parameter) {
    return {found, parameter_window, launch.parameters.size(), launch.parameters.data()};
  }
  MappedRegion* region = launch.memory->find(address);
  if (region == nullptr || (space == Space::Constant && !region->is_constant())) {
    return {found};
  }
  return {found, region->address(), region->size(), region->host(), region};
}

/// The addresses of a warp's access, when all are valid and near the first active lane's.
struct Spread {
  Window window;
  std::uint64_t first_offset = 0;
  std::array<std::int32_t, warp_size> distances;  ///< Zero for inactive lanes.
  ByteRange range;                                ///< The offsets accessed in the window.
  bool is_uniform = false;
  bool is_consecutive = false;

  std::byte* first() const { return window.host + first_offset; }
};

/// The fast path: fills in `spread`, prepares its pages and notifies any observer. If it returns
/// false, the caller must `locate` each lane.
bool find_spread(const Op& op, Warp& warp, LaneMask lanes, const Access& access, Spread& spread);

/// Fills in the executor's part of the event.
void describe_access(MemoryAccess& event, const Warp& warp, LaneMask lanes, Access access,
                     std::uint64_t length, const Spread& spread);
void tell_observer(const Op& op, Warp& warp, LaneMask lanes, Access access, std::uint64_t length,
                   const Spread& spread);

}  // namespace ptxstep::ptx
