#include "capture/record/memory_tracker.hpp"

#include <algorithm>
#include <deque>

#include "base/parallel.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
/// Enough to keep the disk busy while others hash and compress.
constexpr std::size_t most_saving_threads = 4;
constexpr std::size_t least_pages_for_a_thread = 16;

/// Allocations that do not overlap, by address.
class AllocationSet {
 public:
  bool holds(DeviceAddress address) const {
    const auto after = ends_.upper_bound(address);
    return after != ends_.begin() && address < std::prev(after)->second;
  }

  void add(const Allocation& allocation) { ends_[allocation.address] = allocation.end(); }

  /// Cuts `allocation` down to the stretch around `address` that none of these covers. The driver
  /// may report a whole segment of variables as one allocation.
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

std::vector<DeviceAddress> one_pointer_for_each_target(Guest& guest, const Allocation& owner,
                                                       const std::vector<DeviceAddress>& words) {
  std::vector<DeviceAddress> pointers;
  AllocationSet seen;
  seen.add(owner);
  for (const DeviceAddress address : words) {
    if (seen.holds(address)) {
      continue;
    }
    // A dangling pointer is kept too: its address may be allocated again.
    pointers.push_back(address);
    Allocation target =
        guest.find_allocation(address).value_or(Allocation{.address = address, .size = 256});
    seen.clip(target, address);
    seen.add(target);
  }
  return pointers;
}

}  // namespace

MemoryTracker::Tracked& MemoryTracker::track(const Allocation& allocation) {
  auto next = tracked_.lower_bound(allocation.address);
  if (next != tracked_.end() && next->second.allocation == allocation) {
    return next->second;
  }
  // Whatever it overlaps has been freed.
  if (next != tracked_.begin() && std::prev(next)->second.allocation.end() > allocation.address) {
    --next;
  }
  tracked_.erase(next, tracked_.lower_bound(allocation.end()));
  return tracked_[allocation.address] = {allocation, names_.next(allocation.symbol),
                                         Blob(allocation.size)};
}

void MemoryTracker::refresh(Guest& guest, Tracked& tracked) {
  std::vector<Blob::Page> changes;
  guest.read_changed(tracked.allocation, tracked.read_state, [&](std::span<const PageView> views) {
    std::vector<std::optional<Blob::Page>> changed(views.size());
    std::vector<std::vector<DeviceAddress>> words(views.size());
    parallel_for(
        views.size(), std::min(most_saving_threads, views.size() / least_pages_for_a_thread),
        [&](std::size_t i) {
          const auto& [index, bytes] = views[i];
          const Blob::Page* old = tracked.contents.find_page(index);
          if (Blob::Page page = store_(index, bytes); page.id != (old ? old->id : Digest{})) {
            changed[i] = std::move(page);
            // Pages start at the allocation's own address, which need not be aligned.
            const std::size_t first_word = -tracked.allocation.address.value % word_size;
            words[i] = guest.possible_pointers(bytes.subspan(std::min(first_word, bytes.size())));
          }
        });
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (changed[i]) {
        changes.push_back(std::move(*changed[i]));
        tracked.pointers.erase(views[i].index);
      }
      if (!words[i].empty()) {
        tracked.pointers[views[i].index] =
            one_pointer_for_each_target(guest, tracked.allocation, words[i]);
      }
    }
  });
  tracked.contents = tracked.contents.with_pages(changes);
}

void MemoryTracker::add_reachable(Guest& guest, const std::vector<Allocation>& variables,
                                  Launch& launch) {
  AllocationSet reached;
  std::deque<Allocation> waiting;
  for (const Allocation& variable : variables) {
    reached.add(variable);
  }
  const auto follow = [&](DeviceAddress address) {
    if (address.value == 0 || reached.holds(address)) {
      return;
    }
    std::optional<Allocation> allocation = guest.find_allocation(address);
    if (!allocation) {
      // It may be an end pointer, from which a kernel walks backwards.
      --address.value;
      allocation = reached.holds(address) ? std::nullopt : guest.find_allocation(address);
    }
    if (allocation) {
      reached.clip(*allocation, address);
      reached.add(*allocation);
      waiting.push_back(*allocation);
    }
  };

  for (std::size_t at = 0; at + word_size <= launch.parameter_bytes.size(); at += word_size) {
    follow({load<std::uint64_t>(launch.parameter_bytes, at)});
  }
  waiting.insert(waiting.end(), variables.begin(), variables.end());
  std::vector<DeviceAddress> unreached =
      all_memory_ ? guest.all_allocations() : std::vector<DeviceAddress>{};
  const auto add_the_rest = [&] {
    for (const DeviceAddress address : std::exchange(unreached, {})) {
      const auto allocation = guest.find_allocation(address);
      if (allocation && !allocation->on_another_gpu) {
        follow(address);
      }
    }
    return !waiting.empty();
  };
  for (; !waiting.empty() || add_the_rest(); waiting.pop_front()) {
    const Allocation& allocation = waiting.front();
    if (allocation.on_another_gpu) {
      launch.gaps.push_back(allocation.as_gap());
      continue;
    }
    Tracked& tracked = track(allocation);
    refresh(guest, tracked);
    launch.buffers.push_back({.name = tracked.name,
                              .address = allocation.address,
                              .kind = allocation.kind,
                              .contents = tracked.contents,
                              .symbol = allocation.symbol});
    for (const auto& [page, pointers] : tracked.pointers) {
      std::ranges::for_each(pointers, follow);
    }
  }
}

Blob MemoryTracker::read_again(Guest& guest, const Buffer& buffer) {
  Tracked& tracked = tracked_.at(buffer.address);
  refresh(guest, tracked);
  return tracked.contents;
}

}  // namespace ptxstep
