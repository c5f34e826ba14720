#include "capture/frameworks/common/pool_map.hpp"

#include <algorithm>
#include <ranges>

namespace ptxstep {
namespace {

// A stream's queue holds some 1,000 launches, so this is many times what the GPU can lag behind.
constexpr std::size_t max_retired_ranges = 32768;
constexpr std::size_t max_retired_names = 8192;

/// Returns the first entry that ends after `address`. The entries do not overlap.
template <typename Map>
auto first_ending_after(Map& map, DeviceAddress address) {
  const auto next = map.upper_bound(address);
  const bool is_inside = next != map.begin() && std::prev(next)->second.holds(address);
  return is_inside ? std::prev(next) : next;
}

std::optional<PoolRange> holder_among(const std::map<DeviceAddress, PoolRange>& ranges,
                                      DeviceAddress address) {
  const auto found = first_ending_after(ranges, address);
  return found != ranges.end() && found->second.holds(address) ? std::optional(found->second)
                                                               : std::nullopt;
}

void push_within_limit(std::deque<PoolRange>& list, PoolRange item, std::size_t limit) {
  if (list.size() == limit) {
    list.pop_front();
  }
  list.push_back(std::move(item));
}

}  // namespace

PoolTime PoolMap::tick() {
  now_.store(now() + 1, std::memory_order_relaxed);
  return now();
}

PoolMap::Ranges::iterator PoolMap::retire(Ranges& ranges, Ranges::iterator which, PoolTime time) {
  PoolRange range = which->second;
  range.freed = time;
  if (!range.is_segment && range.born <= kept_until_) {
    kept_.push_back(range);
  } else {
    push_within_limit(retired_, range, max_retired_ranges);
  }
  for (auto name = names_.lower_bound(range.address);
       name != names_.end() && name->first < range.end(); name = names_.erase(name)) {
    name->second.freed = time;
    push_within_limit(retired_names_, std::move(name->second), max_retired_names);
  }
  return ranges.erase(which);
}

void PoolMap::retire_overlapping(Ranges& ranges, const PoolRange& range, PoolTime time) {
  auto each = first_ending_after(ranges, range.address);
  while (each != ranges.end() && each->first < range.end()) {
    each = retire(ranges, each, time);
  }
}

void PoolMap::add_segment(DeviceAddress address, std::uint64_t size) {
  remove_segments(address, size);
  const std::lock_guard lock(mutex_);
  segments_[address] = {address, size, true, tick()};
}

void PoolMap::remove_segments(DeviceAddress address, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  const PoolRange gone{address, size};
  auto each = first_ending_after(segments_, address);
  if (each == segments_.end() || each->first >= gone.end()) {
    return;
  }
  const PoolTime time = tick();
  retire_overlapping(blocks_, gone, time);
  std::erase_if(kept_, [&](const PoolRange& block) {
    if (gone.holds(block.address)) {
      push_within_limit(retired_, block, max_retired_ranges);
    }
    return gone.holds(block.address);
  });
  while (each != segments_.end() && each->first < gone.end()) {
    const PoolRange whole = each->second;
    PoolRange& part = each->second;
    part.address = std::max(whole.address, address);
    part.size = std::min(whole.end(), gone.end()) - part.address;
    each = retire(segments_, each, time);
    if (whole.address < address) {
      segments_[whole.address] = {whole.address, address - whole.address, true, whole.born};
    }
    if (whole.end() > gone.end()) {
      segments_[gone.end()] = {gone.end(), whole.end() - gone.end(), true, whole.born};
    }
  }
}

void PoolMap::add_block(DeviceAddress address, std::uint64_t size) {
  if (size == 0) {
    return;
  }
  const std::lock_guard lock(mutex_);
  const PoolRange block{address, size, false, tick()};
  retire_overlapping(blocks_, block, block.born);
  blocks_.emplace(address, block);
}

void PoolMap::remove_block(DeviceAddress address) {
  const std::lock_guard lock(mutex_);
  if (const auto found = blocks_.find(address); found != blocks_.end()) {
    retire(blocks_, found, tick());
  }
}

void PoolMap::name_block(DeviceAddress address, const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto found = blocks_.find(address); found != blocks_.end()) {
    found->second.name = name;
  }
}

std::optional<PoolRange> PoolMap::block_at(DeviceAddress address) const {
  const std::lock_guard lock(mutex_);
  return holder_among(blocks_, address);
}

std::optional<PoolRange> PoolMap::segment_at(DeviceAddress address) const {
  const std::lock_guard lock(mutex_);
  return holder_among(segments_, address);
}

void PoolMap::keep_current_blocks() {
  const std::lock_guard lock(mutex_);
  kept_until_ = now();
}

void PoolMap::set_name(const ByteRange& range, const std::string& name) {
  const std::lock_guard lock(mutex_);
  const DeviceAddress address{range.begin};
  const auto block = first_ending_after(blocks_, address);
  if (block != blocks_.end() && block->second.holds(address) && !names_.contains(address)) {
    names_.try_emplace(
        address,
        PoolRange{
            .address = address, .size = range.size(), .born = block->second.born, .name = name});
  }
}

std::string PoolMap::name_of(const ByteRange& range, PoolTime time) const {
  const std::lock_guard lock(mutex_);
  const auto fits = [&](const PoolRange& name) {
    return name.exists_at(time) && name.holds({range.begin}) && range.end <= name.end().value;
  };
  const auto current = first_ending_after(names_, {range.begin});
  if (current != names_.end() && fits(current->second)) {
    return current->second.name;
  }
  for (const PoolRange& name : std::views::reverse(retired_names_)) {
    if (name.freed <= time) {
      break;
    }
    if (fits(name)) {
      return name.name;
    }
  }
  return {};
}

std::vector<PoolRange> PoolMap::ranges_at(std::vector<PoolTime> times,
                                          std::vector<DeviceAddress> pointers) const {
  std::ranges::sort(times);
  std::ranges::sort(pointers);
  std::vector<PoolRange> found;
  if (times.empty() || has_stopped_) {
    return found;
  }
  std::map<DeviceAddress, PoolRange> last_freed;
  const auto consider = [&](const PoolRange& range) {
    const auto time = std::ranges::lower_bound(times, range.born);
    if (time == times.end()) {
      return;
    }
    if (*time < range.freed) {
      found.push_back(range);
      return;
    }
    for (auto pointer = std::ranges::lower_bound(pointers, range.address);
         !range.is_segment && pointer != pointers.end() && range.holds(*pointer); ++pointer) {
      PoolRange& last = last_freed.try_emplace(*pointer, range).first->second;
      last = last.freed < range.freed ? range : last;
    }
  };
  const std::lock_guard lock(mutex_);
  std::ranges::for_each(std::views::values(segments_), consider);
  std::ranges::for_each(std::views::values(blocks_), consider);
  std::ranges::for_each(kept_, consider);
  std::ranges::for_each(retired_, consider);
  std::ranges::copy(std::views::values(last_freed), std::back_inserter(found));
  return found;
}

}  // namespace ptxstep
