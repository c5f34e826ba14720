#include "harness/gpu/address_space.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// The driver honours a requested address only for spans aligned to this.
constexpr std::uint64_t reservation_alignment = 32 * mib;

}  // namespace

std::vector<AddressRange> aligned_cover(std::vector<AddressRange> ranges, std::uint64_t alignment) {
  std::erase_if(ranges, [](const AddressRange& range) { return range.size() == 0; });
  std::ranges::sort(ranges);
  std::vector<AddressRange> cover;
  for (const AddressRange& range : ranges) {
    const AddressRange wide{align_down(range.begin, alignment), align_up(range.end, alignment)};
    if (!cover.empty() && wide.begin <= cover.back().end) {
      cover.back().end = std::max(cover.back().end, wide.end);
    } else {
      cover.push_back(wide);
    }
  }
  return cover;
}

std::vector<AddressRange> subtract(const std::vector<AddressRange>& ranges,
                                   const std::vector<AddressRange>& holes) {
  std::vector<AddressRange> parts;
  for (AddressRange rest : ranges) {
    auto hole = std::ranges::upper_bound(holes, rest.begin, {}, &AddressRange::end);
    for (; hole != holes.end() && hole->begin < rest.end; ++hole) {
      if (hole->begin > rest.begin) {
        parts.push_back({rest.begin, hole->begin});
      }
      rest.begin = std::min(hole->end, rest.end);
    }
    if (rest.size() != 0) {
      parts.push_back(rest);
    }
  }
  return parts;
}

AddressSpace::AddressSpace(CUdevice device) {
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  driver().cuMemGetAllocationGranularity(&granularity_, &properties_,
                                         CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

std::vector<AddressRange> AddressSpace::map_only(const std::vector<AddressRange>& buffers) {
  const auto reserved = std::views::keys(reservations_);
  for (const AddressRange& range : subtract(aligned_cover(buffers, reservation_alignment),
                                            {reserved.begin(), reserved.end()})) {
    reserve(range);
  }

  // A mapping cannot span two reservations.
  const std::vector<AddressRange> cover = aligned_cover(buffers, granularity_);
  std::vector<AddressRange> wanted;
  for (const AddressRange& range : cover) {
    for (const AddressRange& reservation : reserved) {
      if (range.overlaps(reservation)) {
        wanted.push_back(
            {std::max(range.begin, reservation.begin), std::min(range.end, reservation.end)});
      }
    }
  }
  std::erase_if(mappings_, [&](const auto& entry) {
    return !std::ranges::binary_search(wanted, entry.first);
  });
  std::erase_if(wanted, [&](const AddressRange& range) { return mappings_.contains(range); });
  for (const AddressRange& range : wanted) {
    map(range);
  }
  slack_ = subtract(cover, aligned_cover(buffers, 1));
  return wanted;
}

void AddressSpace::reserve(const AddressRange& range) {
  CUdeviceptr given = 0;
  driver().cuMemAddressReserve(&given, range.size(), 0, range.begin, 0);
  Owned<CUdeviceptr> reservation(given, driver().cuMemAddressFree, range.size());
  // The address is only a hint to the driver.
  if (given != range.begin) {
    throw AddressTakenError("the driver will not reserve the addresses {:#x} to {:#x}", range.begin,
                            range.end);
  }
  reservations_.emplace(range, std::move(reservation));
}

void AddressSpace::map(const AddressRange& range) {
  CUmemGenericAllocationHandle handle = 0;
  if (driver().cuMemCreate.attempt(&handle, range.size(), &properties_, 0) != CUDA_SUCCESS) {
    throw SystemError("the GPU has no room for {} more of this launch's memory",
                      format_size(range.size()));
  }
  // The mapping keeps the memory alive after the handle is released.
  const Owned<CUmemGenericAllocationHandle> memory(handle, driver().cuMemRelease);
  mappings_.emplace(range, map_memory(range.begin, range.size(), handle, properties_.location.id));
}

}  // namespace ptxstep
