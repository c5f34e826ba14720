#include "ptx/exec/machine/window.hpp"

#include <algorithm>

#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {
namespace {

/// Measures each active lane's distance from the first. Returns false if one exceeds 32 bits.
template <typename Base>
bool measure_distances(const std::byte* start, LaneMask lanes, Spread& spread) {
  const LaneValues<Base> bases(start);
  const Base first = bases[first_lane(lanes)];
  std::uint64_t far = 0;
  PTXSTEP_INDEPENDENT_LANES
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    const Base distance = (bases[lane] - first) & lane_selector<Base>(lanes, lane);
    spread.distances[lane] = static_cast<std::int32_t>(distance);
    if constexpr (sizeof(Base) == 8) {
      far |= distance + (1ULL << 31);
    }
  }
  return far >> 32 == 0;
}

bool spread_of(const Op& op, Warp& warp, LaneMask lanes, const Access& access, Spread& spread) {
  const unsigned leader = first_lane(lanes);
  const std::uint64_t first =
      (warp.get_bits(op.slots[0], leader, op.widths[0]) + op.offset) & address_mask(access.space);
  const Window& window = spread.window = window_at(warp, leader, access.space, first);
  spread.first_offset = first - window.begin;
  // In a window that is aligned itself, no aligned access straddles two pages.
  const std::uint32_t misalignment = access.size - 1;
  if (window.space == Space::Local || spread.first_offset >= window.size ||
      ((window.begin | first) & misalignment) != 0 || !window.allows(access.kind) ||
      (op.widths[0] != 8 && address_mask(access.space) != UINT32_MAX)) {
    return false;
  }
  if (!(op.widths[0] == 8
            ? measure_distances<std::uint64_t>(warp.at(op.slots[0]), lanes, spread)
            : measure_distances<std::uint32_t>(warp.at(op.slots[0]), lanes, spread))) {
    return false;
  }
  std::int32_t lowest = 0;
  std::int32_t highest = 0;
  std::uint32_t bits = 0;
  std::uint32_t out_of_step = 0;
  for (std::uint32_t lane = 0; lane < warp_size; ++lane) {
    const std::int32_t distance = spread.distances[lane];
    lowest = std::min(lowest, distance);
    highest = std::max(highest, distance);
    bits |= static_cast<std::uint32_t>(distance);
    out_of_step |= static_cast<std::uint32_t>(distance) ^ (lane * access.size);
  }
  const std::uint64_t begin = spread.first_offset + static_cast<std::uint64_t>(lowest);
  const std::uint64_t last = spread.first_offset + static_cast<std::uint64_t>(highest);
  if (begin > last || last + access.size > window.size || (bits & misalignment) != 0) {
    return false;
  }
  spread.range = {begin, last + access.size};
  spread.is_uniform = bits == 0;
  spread.is_consecutive = out_of_step == 0 && lanes == all_lanes;
  if (window.region != nullptr) {
    const bool writes = access.kind != AccessKind::Load;
    window.region->prepare(begin, writes);
    window.region->prepare(last, writes);
    for (const unsigned lane : Lanes(last - begin > page_size ? lanes : 0)) {
      window.region->prepare(
          spread.first_offset + static_cast<std::uint64_t>(spread.distances[lane]), writes);
    }
    warp.block->changed_global_memory |= access.kind == AccessKind::Store;
  }
  return true;
}

PTXSTEP_WIDE_VECTORS bool wide_spread_of(const Op& op, Warp& warp, LaneMask lanes,
                                         const Access& access, Spread& spread) {
  return spread_of(op, warp, lanes, access, spread);
}

}  // namespace

bool find_spread(const Op& op, Warp& warp, LaneMask lanes, const Access& access, Spread& spread) {
  static const auto chosen = has_wide_vectors() ? wide_spread_of : spread_of;
  const bool is_found = chosen(op, warp, lanes, access, spread);
  if (is_found && observer_of(warp) != nullptr) {
    tell_observer(op, warp, lanes, access, access.size, spread);
  }
  return is_found;
}

void describe_access(MemoryAccess& event, const Warp& warp, LaneMask lanes, Access access,
                     std::uint64_t length, const Spread& spread) {
  const Window& window = spread.window;
  // A window of shared memory starts after the part that is reserved for the system.
  const std::uint64_t skipped = window.owner != nullptr ? warp.block->launch->shared_begin : 0;
  event.step.lanes = lanes;
  event.access = access;
  event.access.space = window.space;
  event.is_consecutive = spread.is_consecutive;
  event.length = length;
  event.buffer = window.region != nullptr ? window.region->address() : 0;
  event.first_offset = spread.first_offset + skipped;
  event.range = {spread.range.begin + skipped, spread.range.end + skipped};
  event.contents = window.host - skipped;
  event.distances = spread.distances;
  // The event may have described another instruction before.
  event.silent_lanes = 0;
}

void tell_observer(const Op& op, Warp& warp, LaneMask lanes, Access access, std::uint64_t length,
                   const Spread& spread) {
  MemoryAccess event;
  describe_access(event, warp, lanes, access, length, spread);
  observer_of(warp)->access({op, warp, spread.window.owner, event});
}

}  // namespace ptxstep::ptx
