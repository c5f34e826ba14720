#include "capture/supervisor/allocation_table.hpp"

#include <algorithm>
#include <ranges>

namespace ptxstep {
namespace {

constexpr std::size_t search_block_size = 512;

/// A quick filter, since nearly all memory holds no pointer. It is branch-free so as to vectorise.
bool may_hold_word_between(std::span<const std::byte, search_block_size> block,
                           std::uint64_t lowest, std::uint64_t highest) {
  std::uint64_t signs = ~std::uint64_t{0};
  for (std::size_t at = 0; at < search_block_size; at += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, block.data() + at, sizeof word);
    // Addresses are below 2^63, so neither difference is negative for a word in the range.
    signs &= (word - lowest) | (highest - word);
  }
  return signs >> 63U == 0;
}

}  // namespace

void AllocationTable::apply(const std::vector<Allocation>& changes) {
  for (const Allocation& change : changes) {
    entries_.erase(change.address);
    if (change.size != 0) {
      entries_.emplace(change.address, change);
      add_stretch(change.address, change.size);
    }
  }
}

AllocationTable::Entries::const_iterator AllocationTable::holder_of(DeviceAddress address) const {
  const auto after = entries_.upper_bound(address);
  return after != entries_.begin() && std::prev(after)->second.holds(address) ? std::prev(after)
                                                                              : entries_.end();
}

std::optional<Allocation> AllocationTable::find(DeviceAddress address, int device) const {
  const auto holder = holder_of(address);
  if (holder == entries_.end() || !holder->second.is_open_to(device)) {
    return std::nullopt;
  }
  const Allocation& found = holder->second;
  if (found.source != MemorySource::Mapping) {
    return found;
  }
  const auto belongs = [&](const Allocation& other) {
    return other.source == MemorySource::Mapping && other.reservation == found.reservation &&
           other.device == found.device && other.is_open_to(device);
  };
  auto first = holder;
  while (first != entries_.begin() && std::prev(first)->second.end() == first->first &&
         belongs(std::prev(first)->second)) {
    --first;
  }
  Allocation whole{
      .address = first->first, .kind = found.kind, .source = found.source, .device = found.device};
  for (auto each = first;
       each != entries_.end() && each->first == whole.end() && belongs(each->second); ++each) {
    whole.size += each->second.size;
    whole.is_shared = whole.is_shared || each->second.is_shared;
  }
  return whole;
}

std::vector<Allocation> AllocationTable::pieces_of(const Allocation& allocation) const {
  std::vector<Allocation> pieces;
  for (auto each = holder_of(allocation.address);
       each != entries_.end() && each->first < allocation.end(); ++each) {
    pieces.push_back(each->second);
  }
  return pieces;
}

std::vector<DeviceAddress> AllocationTable::starts() const {
  const auto addresses = std::views::keys(entries_);
  return {addresses.begin(), addresses.end()};
}

std::optional<std::pair<DeviceAddress, DeviceAddress>> AllocationTable::find_alias(
    const std::vector<Allocation>& allocations) const {
  std::vector<Allocation> mappings;
  for (const Allocation& allocation : allocations) {
    if (allocation.source == MemorySource::Mapping) {
      std::ranges::copy(pieces_of(allocation), std::back_inserter(mappings));
    }
  }
  std::ranges::sort(mappings, {}, [](const Allocation& each) {
    return std::tuple(each.physical, each.physical_offset, each.address);
  });
  // Several of a pool's blocks may lie in one mapping.
  mappings.erase(std::ranges::unique(mappings, {}, &Allocation::address).begin(), mappings.end());
  const auto twin = std::ranges::adjacent_find(mappings, [](const auto& low, const auto& high) {
    return low.physical == high.physical && high.physical_offset < low.physical_offset + low.size;
  });
  return twin == mappings.end() ? std::nullopt
                                : std::optional(std::pair(twin->address, std::next(twin)->address));
}

void AllocationTable::add_stretch(DeviceAddress address, std::uint64_t size) {
  // Coarse ranges keep the map small however many allocations come and go.
  std::uint64_t begin = align_down(address.value, 2 * mib);
  std::uint64_t end = align_up(address.value + size, 2 * mib);
  auto next = stretch_ends_.upper_bound(end);
  while (next != stretch_ends_.begin() && std::prev(next)->second >= begin) {
    begin = std::min(begin, std::prev(next)->first);
    end = std::max(end, std::prev(next)->second);
    next = stretch_ends_.erase(std::prev(next));
  }
  stretch_ends_[begin] = end;
}

std::vector<DeviceAddress> AllocationTable::possible_pointers(ByteSpan bytes) const {
  std::vector<DeviceAddress> words;
  if (stretch_ends_.empty()) {
    return words;
  }
  const std::uint64_t lowest = stretch_ends_.begin()->first;
  const std::uint64_t span = stretch_ends_.rbegin()->second - lowest;
  for (; !bytes.empty(); bytes = bytes.subspan(std::min(bytes.size(), search_block_size))) {
    if (bytes.size() >= search_block_size &&
        !may_hold_word_between(bytes.first<search_block_size>(), lowest, lowest + span)) {
      continue;
    }
    for (std::size_t at = 0;
         at + sizeof(std::uint64_t) <= std::min(bytes.size(), search_block_size);
         at += sizeof(std::uint64_t)) {
      const auto word = load<std::uint64_t>(bytes, at);
      if (word - lowest <= span && word <= std::prev(stretch_ends_.upper_bound(word))->second) {
        words.push_back({word});
      }
    }
  }
  return words;
}

}  // namespace ptxstep
