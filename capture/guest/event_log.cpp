#include "capture/guest/event_log.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

inline void EventLog::add(const Lock& /*held*/, const Event& event) {
  constexpr std::size_t max_events = 16384;
  if (added_ < max_events) {
    ring_.push_back(event);
  } else {
    ring_[added_ % max_events] = event;
    // An entry has long been evicted from the cache by the time that the ring wraps around to it.
    __builtin_prefetch(&ring_[(added_ + 2) % max_events], 1);
  }
  ++added_;
}

[[gnu::hot]] void EventLog::add_launch(const Lock& held, std::uint64_t sequence,
                                       const std::string* kernel, const Dim3& grid,
                                       const Dim3& block) {
  add(held, {kernel, sequence, grid, block});
}

void EventLog::add_graph(const Lock& held, std::uint64_t sequence, std::uint64_t launches) {
  add(held, {.sequence = sequence, .graph_launches = launches});
}

void EventLog::add_allocation(DeviceAddress address, std::uint64_t size) {
  add(lock(), {.address = address, .size = size});
}

void EventLog::add_free(DeviceAddress address) { add(lock(), {.address = address}); }

std::vector<std::string> EventLog::lines_up_to(std::uint64_t sequence) const {
  constexpr std::ptrdiff_t max_lines = 256;
  const std::lock_guard held(mutex_);
  std::vector<Event> events;
  if (!ring_.empty()) {
    std::ranges::rotate_copy(ring_,
                             ring_.begin() + static_cast<std::ptrdiff_t>(added_ % ring_.size()),
                             std::back_inserter(events));
  }
  const auto end = std::ranges::find_if(events, [&](const Event& event) {
    return (event.kernel || event.graph_launches != 0) && event.sequence >= sequence;
  });
  std::vector<std::string> lines;
  for (auto event = end - std::min(max_lines, end - events.begin()); event != end; ++event) {
    if (event->kernel) {
      lines.push_back(fmt::format("launch {}: {}, grid {}, block {}", event->sequence,
                                  display_name(*event->kernel), to_string(event->grid),
                                  to_string(event->block)));
    } else if (event->graph_launches != 0) {
      lines.push_back(fmt::format("launch {}: a graph of {}", event->sequence,
                                  counted(event->graph_launches, "launch", "launches")));
    } else if (event->size != 0) {
      lines.push_back(
          fmt::format("allocate {} at {}", format_size(event->size), to_string(event->address)));
    } else {
      lines.push_back("free " + to_string(event->address));
    }
  }
  return lines;
}

}  // namespace ptxstep
