#include "ptx/exec/machine/access.hpp"

#include "ptx/exec/address_space.hpp"
#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx {
namespace {

/// The stretch of valid addresses around, or nearest to, some address.
struct Window {
  Space space = Space::Global;
  std::uint64_t origin = 0;  // What to subtract from an address to get the one within its space.
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
  std::byte* host = nullptr;  // Of `begin`.
  MappedRegion* region = nullptr;
};

/// A GPU ignores the upper half of a shared or local address.
std::uint64_t address_mask(Space space) {
  return space == Space::Shared || space == Space::Local ? UINT32_MAX : UINT64_MAX;
}

Window window_at(Warp& warp, unsigned lane, Space space, std::uint64_t address) {
  BlockState& block = *warp.block;
  const LaunchState& launch = *block.launch;
  Window window{space};
  if (space == Space::Generic) {
    window.space = space_at(address);
    window.origin = window_of(window.space);
  } else if (space == Space::Parameter && space_at(address) != Space::Parameter) {
    window.space = Space::Local;  // A function's parameters are in its frame.
  }
  if (window.space == Space::Shared) {
    window.begin = window.origin + launch.shared_begin;
    window.size = launch.shared_end - launch.shared_begin;
    window.host = block.shared.data() + launch.shared_begin;
  } else if (window.space == Space::Local) {
    window.begin = window.origin;
    window.size = warp.stacks[lane].size();
    window.host = warp.stacks[lane].data();
  } else if (window.space == Space::Parameter) {
    window.begin = parameter_window;
    window.size = launch.parameters.size();
    window.host = launch.parameters.data();
  } else if (MappedRegion* region = launch.memory->find(address);
             region != nullptr && (space != Space::Constant || region->is_constant())) {
    window = {space, 0, region->address(), region->size(), region->host(), region};
  }
  return window;
}

bool is_allowed(const Window& window, AccessKind kind) {
  return kind == AccessKind::Load || (window.space != Space::Parameter &&
                                      (kind == AccessKind::Store || window.space != Space::Local));
}

[[noreturn]] void raise_access_fault(const Site& site, const Access& access, const Window& window,
                                     std::uint64_t address) {
  constexpr std::array<std::string_view, 3> verbs{"load from", "store to", "atomic on"};
  const bool is_global = window.space == Space::Global || window.space == Space::Generic ||
                         window.space == Space::Constant;
  const std::uint64_t distance = address - window.begin;
  const std::int64_t offset = address_mask(access.space) == UINT32_MAX
                                  ? static_cast<std::int32_t>(distance)
                                  : static_cast<std::int64_t>(distance);
  const std::string_view space =
      window.space == Space::Parameter ? "parameter" : name_of(window.space);
  std::string message = fmt::format(
      "{}-byte {} {}", access.size, verbs.at(static_cast<std::size_t>(access.kind)),
      is_global ? to_string(DeviceAddress{address}) : fmt::format("{} offset {}", space, offset));
  FindingKind kind = FindingKind::OutOfBounds;
  if (fits_within(distance, access.size, window.size)) {
    const bool allowed = is_allowed(window, access.kind);
    kind = allowed ? FindingKind::Misaligned : FindingKind::Trap;
    message += allowed ? fmt::format(" is not aligned to {} bytes", access.size)
                       : " is not allowed in that space";
  } else if (!is_global) {
    message += fmt::format(" is outside the {} bytes of {} memory", window.size, space);
  } else if (window.region != nullptr) {
    message += " runs past the end of its buffer";
  } else {
    message += window.space == Space::Constant ? " is outside every constant variable"
                                               : " is outside every buffer";
  }
  Finding finding = finding_at(site, kind, message);
  if (is_global) {
    finding.address = DeviceAddress{address};
  }
  throw Fault(finding, access.size);
}

/// Handles the usual case, in which all lanes fall well within the first lane's window.
template <typename Base>
bool locate_in_one_window(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                          HostPointers& pointers) {
  const LaneValues<Base> bases(warp.at(op.slots[0]));
  const std::uint64_t displacement = op.offset;
  const std::uint64_t mask = address_mask(access.space);
  const std::uint64_t first = (bases[first_lane(lanes)] + displacement) & mask;
  const Window window = window_at(warp, first_lane(lanes), access.space, first);
  // In a window that is aligned itself, no aligned access straddles two pages.
  const std::uint64_t misalignment = access.size - 1;
  if (window.space == Space::Local || window.size < access.size ||
      (window.begin & misalignment) != 0 || !is_allowed(window, access.kind)) {
    return false;
  }
  const std::uint64_t last_offset = window.size - access.size;
  const std::uint64_t first_offset = first - window.begin;
  std::array<std::uint64_t, warp_size> offsets;
  std::uint64_t outside = 0;  // Its top bit is set by an offset below zero or above the last.
  std::uint64_t varying = 0;
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    const auto on = lane_selector<std::uint64_t>(lanes, lane);
    const std::uint64_t offset = (((bases[lane] + displacement) & mask) - window.begin) & on;
    offsets[lane] = offset;
    outside |= offset | (last_offset - offset);
    varying |= (offset ^ first_offset) & on;
  }
  if ((outside >> 63) != 0 || ((varying | first_offset) & misalignment) != 0) {
    return false;
  }
  if (window.region != nullptr) {
    for (const unsigned lane : Lanes(varying < page_size ? 1U << first_lane(lanes) : lanes)) {
      window.region->prepare(offsets[lane], access.kind != AccessKind::Load);
    }
    warp.block->changed_global_memory |= access.kind == AccessKind::Store;
  }
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    pointers[lane] = window.host + offsets[lane];
  }
  return true;
}

bool locate_together(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                     HostPointers& pointers) {
  return op.widths[0] == 8 ? locate_in_one_window<std::uint64_t>(op, warp, lanes, access, pointers)
                           : locate_in_one_window<std::uint32_t>(op, warp, lanes, access, pointers);
}

PTXSTEP_WIDE_VECTORS bool locate_together_wide(const Op& op, Warp& warp, LaneMask lanes,
                                               const Access& access, HostPointers& pointers) {
  return locate_together(op, warp, lanes, access, pointers);
}

}  // namespace

std::byte* locate(const Site& site, const Access& access, std::uint64_t address) {
  return locate_range(site, access, address, access.size);
}

std::byte* locate_range(const Site& site, const Access& access, std::uint64_t address,
                        std::uint64_t length) {
  address &= address_mask(access.space);
  const Window window = window_at(site.warp, site.lane, access.space, address);
  const std::uint64_t offset = address - window.begin;
  if (!fits_within(offset, length, window.size) || (address & (access.size - 1)) != 0 ||
      !is_allowed(window, access.kind)) {
    raise_access_fault(site, access, window, address);
  }
  if (window.region == nullptr) {
    return window.host + offset;
  }
  site.warp.block->changed_global_memory |= access.kind == AccessKind::Store;
  return window.region->bytes(offset, length, access.kind != AccessKind::Load).data();
}

void locate_lanes(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                  HostPointers& pointers) {
  static const auto together = has_wide_vectors() ? locate_together_wide : locate_together;
  if (together(op, warp, lanes, access, pointers)) {
    return;
  }
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t base = warp.get_bits(op.slots[0], lane, op.widths[0]);
    pointers[lane] = locate({op, warp, lane}, access, base + op.offset);
  }
}

}  // namespace ptxstep::ptx
