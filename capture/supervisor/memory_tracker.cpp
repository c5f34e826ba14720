#include "capture/supervisor/memory_tracker.hpp"

#include <algorithm>
#include <deque>

#include "base/parallel.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
/// Enough to keep the disk busy while others hash and compress.
constexpr std::size_t max_saving_threads = 4;
constexpr std::size_t min_pages_for_a_thread = 16;

/// Enough for a tile that lacks its mask. All else in a pool is unrelated data.
constexpr std::uint64_t margin_size = 4 * kib;

Allocation part_of(Allocation allocation, DeviceAddress address, std::uint64_t size) {
  const DeviceAddress end = std::min(allocation.end(), address + size);
  allocation.address = std::max(allocation.address, address);
  allocation.size = end - allocation.address;
  return allocation;
}

/// An array, unlike other memory, is allocated with a type.
std::optional<ElementType> type_of_array(const Allocation& allocation, const Launch& launch) {
  const auto texture = std::ranges::find(launch.textures, allocation.address, &Texture::address);
  if (allocation.source != MemorySource::Array || texture == launch.textures.end()) {
    return std::nullopt;
  }
  return texture->type;
}

}  // namespace

/// Allocations that do not overlap, by address.
class MemoryTracker::Reached {
 public:
  bool holds(DeviceAddress address) const {
    const auto after = ends_.upper_bound(address);
    return after != ends_.begin() && address < std::prev(after)->second;
  }

  void add(const Allocation& allocation) { ends_[allocation.address] = allocation.end(); }

  /// Shrinks `allocation` to the range around `address` that the set does not cover. A variable
  /// whose address the program asked for may be listed together with its neighbours.
  void clip(Allocation& allocation, DeviceAddress address) const {
    const auto after = ends_.upper_bound(address);
    const DeviceAddress end =
        after == ends_.end() ? allocation.end() : std::min(allocation.end(), after->first);
    if (after != ends_.begin()) {
      allocation.address = std::max(allocation.address, std::prev(after)->second);
    }
    allocation.size = end - allocation.address;
  }

 private:
  std::map<DeviceAddress, DeviceAddress> ends_;
};

std::optional<MemoryTracker::Target> MemoryTracker::target_of(DeviceAddress pointer,
                                                              const PoolView& pools) const {
  std::optional<Allocation> allocation = table_.find(pointer, device_);
  if (!allocation) {
    // It may be an end pointer, from which a kernel walks backwards.
    allocation = table_.find({--pointer.value}, device_);
  }
  if (!allocation || all_memory_ || !pools.is_pooled(pointer)) {
    return allocation ? std::optional(Target{*allocation}) : std::nullopt;
  }
  std::optional<PoolRange> block = pools.block_at(pointer);
  block = block ? block : pools.block_meant_by(pointer);
  allocation = block ? table_.find(block->address, device_) : std::nullopt;
  if (!allocation || !block) {
    return std::nullopt;
  }
  return Target{part_of(*allocation, block->address, block->size), block};
}

std::vector<DeviceAddress> MemoryTracker::one_pointer_for_each_target(
    const Allocation& owner, const std::vector<DeviceAddress>& words, const PoolView& pools) const {
  std::vector<DeviceAddress> pointers;
  Reached seen;
  seen.add(owner);
  for (const DeviceAddress address : words) {
    if (seen.holds(address)) {
      continue;
    }
    // A dangling pointer is kept too: its address may be allocated again.
    pointers.push_back(address);
    Allocation target{.address = address, .size = 256};
    if (!pools.is_pooled(address)) {
      target = table_.find(address, device_).value_or(target);
    } else if (const std::optional<PoolRange> block = pools.block_at(address)) {
      target = {.address = block->address, .size = block->size};
    }
    seen.clip(target, address);
    seen.add(target);
  }
  return pointers;
}

MemoryTracker::Tracked& MemoryTracker::track(const Target& target) {
  const Allocation& allocation = target.allocation;
  const std::string given_name = target.block ? target.block->name : "";
  auto next = tracked_.lower_bound(allocation.address);
  const auto identity = [](const Allocation& each) {
    return std::tie(each.address, each.size, each.id, each.symbol);
  };
  if (next != tracked_.end() && identity(next->second.allocation) == identity(allocation) &&
      next->second.given_name == given_name) {
    return next->second;
  }
  // Any tracked allocation that overlaps the new one has been freed.
  if (next != tracked_.begin() && std::prev(next)->second.allocation.end() > allocation.address) {
    --next;
  }
  tracked_.erase(next, tracked_.lower_bound(allocation.end()));
  const std::string name =
      given_name.empty() ? names_.next(allocation.symbol) : names_.distinct(given_name);
  return tracked_[allocation.address] = {allocation, name, given_name, Blob(allocation.size)};
}

void MemoryTracker::refresh(ProgramMemory& memory, const PoolView& pools, Tracked& tracked) {
  std::vector<Blob::Page> changes;
  const PageSink save = [&](std::span<const PageView> views) {
    std::vector<std::optional<Blob::Page>> changed(views.size());
    std::vector<std::vector<DeviceAddress>> words(views.size());
    parallel_for(
        views.size(), std::min(max_saving_threads, views.size() / min_pages_for_a_thread),
        [&](std::size_t i) {
          const auto& [index, bytes] = views[i];
          const Blob::Page* old = tracked.contents.find_page(index);
          if (Blob::Page page = store_(index, bytes); page.id != (old ? old->id : Digest{})) {
            changed[i] = std::move(page);
            // Pages start at the allocation's own address, which need not be aligned.
            const std::size_t first_word = -tracked.allocation.address.value % word_size;
            words[i] = table_.possible_pointers(bytes.subspan(std::min(first_word, bytes.size())));
          }
        });
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (changed[i]) {
        changes.push_back(std::move(*changed[i]));
        tracked.pointers.erase(views[i].index);
      }
      if (!words[i].empty()) {
        tracked.pointers[views[i].index] =
            one_pointer_for_each_target(tracked.allocation, words[i], pools);
      }
    }
  };
  tracked.problem +=
      memory.read_changed(tracked.allocation, !std::exchange(tracked.has_been_read, true), save);
  tracked.contents = tracked.contents.with_pages(changes);
}

std::string MemoryTracker::gap_for(const Allocation& allocation) const {
  if (allocation.source == MemorySource::Unreadable) {
    return "the memory of several devices at " + to_string(allocation.address);
  }
  const bool is_here = allocation.device == device_ || allocation.device == Allocation::on_host;
  return is_here ? "" : "another GPU's memory at " + to_string(allocation.address);
}

void MemoryTracker::add_margins(ProgramMemory& memory, Reached& reached, Launch& launch) const {
  const auto add = [&](const Buffer& block, DeviceAddress nearest, DeviceAddress start,
                       const char* side) {
    const std::optional<Allocation> whole = table_.find(block.address, device_);
    if (!whole || !whole->holds(nearest) || reached.holds(nearest)) {
      return;
    }
    Allocation margin = part_of(*whole, start, margin_size);
    reached.clip(margin, nearest);
    if (std::optional<Blob> contents = memory.read_whole(margin)) {
      reached.add(margin);
      launch.buffers.push_back({.name = fmt::format("{}.{}", block.name, side),
                                .address = margin.address,
                                .kind = margin.kind,
                                .contents = std::move(*contents),
                                .bounds = Bounds::Margin});
    }
  };
  std::vector<Buffer> blocks;
  std::ranges::copy_if(launch.buffers, std::back_inserter(blocks),
                       [](const Buffer& buffer) { return buffer.bounds == Bounds::Block; });
  // Overruns are commoner than underruns, so a gap between two blocks goes to the first.
  for (const Buffer& block : blocks) {
    add(block, block.address + block.size(), block.address + block.size(), "after");
  }
  for (const Buffer& block : blocks) {
    add(block, {block.address.value - 1}, {block.address.value - margin_size}, "before");
  }
}

bool MemoryTracker::add_reachable(ProgramMemory& memory, const std::vector<Allocation>& variables,
                                  const PoolView& pools, Launch& launch) {
  Reached reached;
  std::deque<Target> waiting;
  for (const Allocation& variable : variables) {
    reached.add(variable);
    table_.add_stretch(variable.address, variable.size);
  }
  const auto follow = [&](DeviceAddress pointer) {
    std::optional<Target> target =
        pointer.value == 0 || reached.holds(pointer) ? std::nullopt : target_of(pointer, pools);
    if (!target) {
      return;
    }
    Allocation& allocation = target->allocation;
    const DeviceAddress inside =
        std::clamp(pointer, allocation.address, {allocation.end().value - 1});
    if (!reached.holds(inside)) {
      reached.clip(allocation, inside);
      reached.add(allocation);
      waiting.push_back(std::move(*target));
    }
  };

  for (std::size_t at = 0; at + word_size <= launch.parameter_bytes.size(); at += word_size) {
    follow({load<std::uint64_t>(launch.parameter_bytes, at)});
  }
  for (const Texture& texture : launch.textures) {
    follow(texture.address);
  }
  for (const Allocation& variable : variables) {
    waiting.push_back({variable});
  }
  std::vector<DeviceAddress> unreached =
      all_memory_ ? table_.starts() : std::vector<DeviceAddress>{};
  const auto add_the_rest = [&] {
    for (const DeviceAddress address : std::exchange(unreached, {})) {
      const auto allocation = table_.find(address, device_);
      if (allocation && gap_for(*allocation).empty()) {
        follow(address);
      }
    }
    return !waiting.empty();
  };
  bool is_shared = false;
  std::vector<Allocation> saved;
  for (; !waiting.empty() || add_the_rest(); waiting.pop_front()) {
    const Allocation& allocation = waiting.front().allocation;
    const std::string gap = gap_for(allocation);
    is_shared = is_shared || allocation.is_shared || !gap.empty();
    if (!gap.empty()) {
      launch.gaps.push_back(gap);
      continue;
    }
    Tracked& tracked = track(waiting.front());
    refresh(memory, pools, tracked);
    if (!tracked.problem.empty()) {
      launch.gaps.push_back(fmt::format("the contents of {} ({})", tracked.name, tracked.problem));
    }
    saved.push_back(allocation);
    launch.buffers.push_back(
        {.name = tracked.name,
         .address = allocation.address,
         .kind = allocation.kind,
         .contents = tracked.contents,
         .type = type_of_array(allocation, launch),
         .symbol = allocation.symbol,
         .bounds = waiting.front().block ? Bounds::Block : Bounds::Allocation});
    for (const auto& [page, pointers] : tracked.pointers) {
      std::ranges::for_each(pointers, follow);
    }
  }
  add_margins(memory, reached, launch);
  if (const auto alias = table_.find_alias(saved)) {
    launch.gaps.push_back(
        fmt::format("the aliasing of {} and {}, which map the same physical memory",
                    to_string(alias->first), to_string(alias->second)));
  }
  return is_shared;
}

std::optional<Blob> MemoryTracker::read_again(ProgramMemory& memory, const PoolView& pools,
                                              const Buffer& buffer) {
  const std::optional<Allocation> now = table_.find(buffer.address, device_);
  if (buffer.bounds == Bounds::Margin) {
    const bool is_there = now && buffer.address + buffer.size() <= now->end();
    return is_there ? memory.read_whole(part_of(*now, buffer.address, buffer.size()))
                    : std::nullopt;
  }
  const auto found = tracked_.find(buffer.address);
  if (found == tracked_.end() || found->second.name != buffer.name) {
    return std::nullopt;
  }
  Tracked& tracked = found->second;
  if (!buffer.is_variable() &&
      (!now || now->id != tracked.allocation.id || now->end() < tracked.allocation.end())) {
    return std::nullopt;
  }
  refresh(memory, pools, tracked);
  return tracked.contents;
}

}  // namespace ptxstep
