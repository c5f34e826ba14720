#include "capture/guest/memory_map.hpp"

#include <algorithm>

namespace ptxstep {

const MemoryMap::Entry* MemoryMap::entry_at(DeviceAddress address) const {
  const auto after = entries_.upper_bound(address);
  return after != entries_.begin() && std::prev(after)->second.allocation.holds(address)
             ? &std::prev(after)->second
             : nullptr;
}

MemoryMap::Entries::iterator MemoryMap::first_overlapping(DeviceAddress address) {
  const Entry* holder = entry_at(address);
  return entries_.lower_bound(holder ? holder->allocation.address : address);
}

void MemoryMap::note_change(DeviceAddress address) {
  ++version_;
  if (changed_) {
    changed_->insert(address);
  }
}

void MemoryMap::insert(Entry entry) {
  const DeviceAddress address = entry.allocation.address;
  if (entry.allocation.size == 0 || address.value == 0) {
    return;
  }
  for (auto each = first_overlapping(address);
       each != entries_.end() && each->first < entry.allocation.end();) {
    note_change(each->first);
    each = entries_.erase(each);
  }
  entry.allocation.id = new_id();
  entries_.emplace(address, std::move(entry));
  note_change(address);
}

void MemoryMap::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  insert(std::move(entry));
}

void MemoryMap::add_if_unknown(Entry entry) {
  const std::lock_guard lock(mutex_);
  if (!entry_at(entry.allocation.address)) {
    insert(std::move(entry));
  }
}

std::vector<MemoryMap::Entry> MemoryMap::remove(DeviceAddress address, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> removed;
  for (auto each = entries_.lower_bound(address);
       each != entries_.end() && each->first - address < size;) {
    note_change(each->first);
    removed.push_back(std::move(each->second));
    each = entries_.erase(each);
  }
  return removed;
}

void MemoryMap::remove_if(const std::function<bool(const Entry&)>& is_gone) {
  const std::lock_guard lock(mutex_);
  for (auto each = entries_.begin(); each != entries_.end();) {
    if (is_gone(each->second)) {
      note_change(each->first);
      each = entries_.erase(each);
    } else {
      ++each;
    }
  }
}

void MemoryMap::retire(Entry entry, std::uint64_t oldest_launch) {
  // A launch that never ends must not make the list grow for ever. The oldest entries are kept,
  // since that launch is likeliest to use them.
  constexpr std::size_t max_retired = 65536;
  const std::lock_guard lock(mutex_);
  while (!retired_.empty() && retired_.front().allocation.end_launch <= oldest_launch) {
    retired_.pop_front();
  }
  if (retired_.size() == max_retired) {
    retired_.erase(retired_.begin() + max_retired / 4, retired_.begin() + max_retired / 2);
  }
  retired_.push_back(std::move(entry));
}

void MemoryMap::change(DeviceAddress address, std::uint64_t size,
                       const std::function<void(Allocation&)>& edit) {
  const std::lock_guard lock(mutex_);
  for (auto each = first_overlapping(address);
       each != entries_.end() && each->first < address + size; ++each) {
    const Allocation before = each->second.allocation;
    edit(each->second.allocation);
    if (each->second.allocation != before) {
      note_change(each->first);
    }
  }
}

std::optional<Allocation> MemoryMap::find(DeviceAddress address) const {
  const std::lock_guard lock(mutex_);
  const Entry* entry = entry_at(address);
  return entry ? std::optional(entry->allocation) : std::nullopt;
}

std::optional<MemoryMap::Entry> MemoryMap::entry_holding(DeviceAddress address) const {
  const std::lock_guard lock(mutex_);
  const Entry* entry = entry_at(address);
  return entry ? std::optional(*entry) : std::nullopt;
}

std::optional<MemoryMap::Entry> MemoryMap::find_by_id(std::uint64_t id) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, entry] : entries_) {
    if (entry.allocation.id == id) {
      return entry;
    }
  }
  const auto found =
      std::ranges::find(retired_, id, [](const Entry& entry) { return entry.allocation.id; });
  return found == retired_.end() ? std::nullopt : std::optional(*found);
}

std::vector<DeviceAddress> MemoryMap::targets_of(ByteSpan bytes) const {
  const std::lock_guard lock(mutex_);
  std::vector<DeviceAddress> targets;
  for (std::size_t at = 0; at + sizeof(DeviceAddress) <= bytes.size() && !entries_.empty();
       at += sizeof(DeviceAddress)) {
    const DeviceAddress word{load<std::uint64_t>(bytes, at)};
    if (word < entries_.begin()->first) {
      continue;
    }
    const Entry* entry = entry_at(word);
    entry = entry ? entry : entry_at({word.value - 1});
    if (entry && std::ranges::count(targets, entry->allocation.address) == 0) {
      targets.push_back(entry->allocation.address);
    }
  }
  return targets;
}

std::vector<Allocation> MemoryMap::worth_backing_up(const GpuContext& context,
                                                    std::span<const DeviceAddress> targets,
                                                    std::uint64_t room) const {
  // Freeing these kinds of memory waits for the GPU, so they outlive a pending copy. Other kinds
  // may not, and a stale word among the parameters may point to anything.
  const auto is_cheap = [&](const Entry& entry) {
    constexpr std::uint64_t largest_over_the_bus = 256 * kib;
    const Allocation& each = entry.allocation;
    return entry.context == &context &&
           (((each.source == MemorySource::Plain || each.source == MemorySource::Variable) &&
             each.size <= room) ||
            (each.source == MemorySource::Host && each.size <= largest_over_the_bus));
  };
  const std::lock_guard lock(mutex_);
  std::vector<Allocation> chosen;
  for (const DeviceAddress address : targets) {
    if (const Entry* entry = entry_at(address); entry && is_cheap(*entry)) {
      chosen.push_back(entry->allocation);
    }
  }
  std::ranges::sort(chosen, {},
                    [](const Allocation& each) { return std::pair(each.size, each.address); });

  // The rest may be reached through pointers in memory.
  constexpr std::size_t max_in_a_small_program = 48;
  if (entries_.size() > max_in_a_small_program) {
    return chosen;
  }
  std::vector<Allocation> rest;
  std::uint64_t total = 0;
  for (const auto& [address, entry] : entries_) {
    if (entry.allocation.source == MemorySource::Plain) {
      total += entry.allocation.size;
      if (is_cheap(entry) && std::ranges::count(chosen, address, &Allocation::address) == 0) {
        rest.push_back(entry.allocation);
      }
    }
  }
  if (total <= room) {
    chosen.insert(chosen.end(), rest.begin(), rest.end());
  }
  return chosen;
}

std::vector<Allocation> MemoryMap::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Allocation> allocations;
  allocations.reserve(entries_.size() + retired_.size());
  for (const auto& [address, entry] : entries_) {
    allocations.push_back(entry.allocation);
  }
  for (const Entry& entry : retired_) {
    allocations.push_back(entry.allocation);
  }
  return allocations;
}

std::vector<Allocation> MemoryMap::take_changes() {
  const std::lock_guard lock(mutex_);
  if (!changed_) {
    changed_.emplace();
    for (const auto& [address, entry] : entries_) {
      note_change(address);
    }
  }
  std::vector<Allocation> changes;
  for (const DeviceAddress address : std::exchange(*changed_, {})) {
    const auto found = entries_.find(address);
    changes.push_back(found == entries_.end() ? Allocation{.address = address}
                                              : found->second.allocation);
  }
  return changes;
}

}  // namespace ptxstep
