#include "ptx/exec/machine/access.hpp"

#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/window.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

Fault access_fault(const Site& site, const Access& access, const Window& window,
                   std::uint64_t address, std::uint64_t length) {
  const bool is_global = window.space == Space::Global || window.space == Space::Generic ||
                         window.space == Space::Constant;
  const std::uint64_t distance = address - window.begin;
  const std::int64_t offset = address_mask(access.space) == UINT32_MAX
                                  ? static_cast<std::int32_t>(distance)
                                  : static_cast<std::int64_t>(distance);
  const std::string_view space =
      window.space == Space::Parameter ? "parameter" : name_of(window.space);
  std::string message = fmt::format(
      "{}-byte {} {}", length, verb_for(access.kind),
      is_global ? to_string(DeviceAddress{address}) : fmt::format("{} offset {}", space, offset));
  FindingKind kind = FindingKind::OutOfBounds;
  if (window.owner != nullptr && window.owner->live_warps == 0) {
    message +=
        fmt::format(" is in block {} of the cluster, which has exited", window.owner->cluster_rank);
  } else if (fits_within(distance, length, window.size)) {
    const bool allowed = window.allows(access.kind);
    kind = allowed ? FindingKind::Misaligned : FindingKind::Trap;
    message += allowed ? fmt::format(" is not aligned to {} bytes", access.size)
                       : " is not allowed in that space";
  } else if (!is_global) {
    message += fmt::format(" is outside the {} bytes of {} memory", window.size, space);
  } else if (window.region != nullptr) {
    message += " runs past the end of its buffer";
  } else if (const Heap& heap = site.warp.block->launch->memory->heap(); heap.is_near(address)) {
    message +=
        heap.was_freed(address) ? " is in memory that was freed" : " is outside what malloc gave";
  } else {
    message += window.space == Space::Constant ? " is outside every constant variable"
                                               : " is outside every buffer";
  }
  Finding finding = finding_at(site, kind, message);
  if (is_global) {
    finding.address = DeviceAddress{address};
  }
  return Fault(finding, access.size);
}

bool is_valid_access(const Access& access, const Window& window, std::uint64_t address,
                     std::uint64_t length) {
  return fits_within(address - window.begin, length, window.size) &&
         (address & (access.size - 1)) == 0 && window.allows(access.kind);
}

}  // namespace

void check_unused_address(const Site& site, const Access& access, std::uint64_t address) {
  address &= address_mask(access.space);
  const Window window = window_at(site.warp, site.lane, access.space, address);
  if (!is_valid_access(access, window, address, access.size)) {
    locate(site, access, address);
  }
}

std::byte* locate(const Site& site, const Access& access, std::uint64_t address) {
  return locate_range(site, access, address, access.size);
}

std::byte* locate_range(const Site& site, const Access& access, std::uint64_t address,
                        std::uint64_t length) {
  address &= address_mask(access.space);
  const Window window = window_at(site.warp, site.lane, access.space, address);
  const std::uint64_t offset = address - window.begin;
  Observer* const observer = observer_of(site.warp);
  if (!is_valid_access(access, window, address, length)) {
    const Fault fault = access_fault(site, access, window, address, length);
    if (observer == nullptr || !observer->tolerate(site, access, address, fault)) {
      throw Fault(fault);
    }
    return site.warp.block->tally->nowhere(access.kind != AccessKind::Load, length);
  }
  if (window.region != nullptr) {
    site.warp.block->changed_global_memory |= access.kind == AccessKind::Store;
    window.region->bytes(offset, length, access.kind != AccessKind::Load);
  }
  if (observer != nullptr) {
    tell_observer(site.op, site.warp, 1U << site.lane, access, length,
                  {window, offset, {}, {offset, offset + length}});
  }
  return window.host + offset;
}

void locate_one_by_one(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                       HostPointers& pointers) {
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t base = warp.get_bits(op.slots[0], lane, op.widths[0]);
    pointers[lane] = locate({op, warp, lane}, access, base + op.offset);
  }
}

void locate_lanes(const Op& op, Warp& warp, LaneMask lanes, const Access& access,
                  HostPointers& pointers) {
  Spread spread;
  if (!find_spread(op, warp, lanes, access, spread)) {
    locate_one_by_one(op, warp, lanes, access, pointers);
    return;
  }
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    pointers[lane] = spread.first() + spread.distances[lane];
  }
}

}  // namespace ptxstep::ptx
