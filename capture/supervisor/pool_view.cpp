#include "capture/supervisor/pool_view.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

/// Code that counts from 1, or that starts one tile early, points a little before its array.
constexpr std::uint64_t max_distance_before_a_block = 512;

auto first_after(const std::vector<const PoolRange*>& layer, DeviceAddress address) {
  return std::ranges::upper_bound(layer, address, {}, &PoolRange::address);
}

const PoolRange* holder_in(const std::vector<const PoolRange*>& layer, DeviceAddress address) {
  const auto after = first_after(layer, address);
  return after != layer.begin() && (*std::prev(after))->holds(address) ? *std::prev(after)
                                                                       : nullptr;
}

/// Shrinks `block` to the gap in `layer` that holds `address`.
PoolRange clipped(PoolRange block, const std::vector<const PoolRange*>& layer,
                  DeviceAddress address) {
  const auto after = first_after(layer, address);
  const DeviceAddress end =
      after == layer.end() ? block.end() : std::min(block.end(), (*after)->address);
  if (after != layer.begin()) {
    block.address = std::max(block.address, (*std::prev(after))->end());
  }
  block.size = end - block.address;
  return block;
}

}  // namespace

PoolView::PoolView(std::span<const PoolRange> ranges, const LaunchDescription& launch)
    : ranges_(ranges), time_(launch.capture_time.value_or(launch.pool_time)) {
  for (const PoolRange& range : ranges) {
    if (range.exists_at(launch.pool_time)) {
      (range.is_segment ? segments_ : current_).push_back(&range);
    }
    if (!range.is_segment && launch.capture_time && range.exists_at(*launch.capture_time)) {
      captured_.push_back(&range);
    }
  }
  for (Layer* layer : {&segments_, &captured_, &current_}) {
    std::ranges::sort(*layer, {}, &PoolRange::address);
  }
}

bool PoolView::is_pooled(DeviceAddress address) const {
  return holder_in(segments_, address) != nullptr;
}

std::optional<PoolRange> PoolView::block_at(DeviceAddress address) const {
  if (const PoolRange* block = holder_in(captured_, address)) {
    return *block;
  }
  const PoolRange* block = holder_in(current_, address);
  return block ? std::optional(clipped(*block, captured_, address)) : std::nullopt;
}

std::optional<PoolRange> PoolView::block_meant_by(DeviceAddress address) const {
  // An end pointer, from which a kernel walks backwards.
  if (std::optional<PoolRange> block = block_at({address.value - 1})) {
    return block;
  }
  // A temporary that was freed just before the launch, which its stream's order allows.
  const PoolRange* last = nullptr;
  for (const PoolRange& range : ranges_) {
    if (!range.is_segment && range.holds(address) && range.freed <= time_ &&
        (last == nullptr || range.freed > last->freed)) {
      last = &range;
    }
  }
  if (last != nullptr) {
    return clipped(clipped(*last, captured_, address), current_, address);
  }
  return block_at(address + max_distance_before_a_block);
}

}  // namespace ptxstep
