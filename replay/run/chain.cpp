#include "replay/run/chain.hpp"

#include "replay/buffers/buffer_types.hpp"

namespace ptxstep {

Chain::StretchRange Chain::overlapping(DeviceAddress begin, DeviceAddress end) const {
  if (begin >= end) {
    return {stretches_.end(), stretches_.end()};
  }
  auto first = stretches_.lower_bound(begin);
  if (first != stretches_.begin()) {
    const auto& [address, stretch] = *std::prev(first);
    first = address + stretch.recorded.size() > begin ? std::prev(first) : first;
  }
  return {first, stretches_.lower_bound(end)};
}

Chain::Stretches Chain::within(DeviceAddress begin, DeviceAddress end) const {
  Stretches parts;
  for (const auto& [address, stretch] : overlapping(begin, end)) {
    const DeviceAddress from = std::max(begin, address);
    const DeviceAddress to = std::min(end, address + stretch.recorded.size());
    if (from < to) {
      Divergent part{stretch.recorded.slice(from - address, to - from),
                     stretch.replayed.slice(from - address, to - from), stretch.element_size};
      if (part.recorded != part.replayed) {
        parts.emplace(from, std::move(part));
      }
    }
  }
  return parts;
}

void Chain::forget(DeviceAddress begin, std::uint64_t size) {
  const auto touched = overlapping(begin, begin + size);
  if (touched.empty()) {
    return;
  }
  const auto& [last_address, last] = touched.back();
  Stretches kept = within(touched.front().first, begin);
  kept.merge(within(begin + size, last_address + last.recorded.size()));
  stretches_.erase(touched.begin(), touched.end());
  stretches_.merge(kept);
}

void Chain::follow(const std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : transfers) {
    const Stretches copied =
        transfer.from ? within(*transfer.from, *transfer.from + transfer.size) : Stretches{};
    forget(transfer.to, transfer.size);
    for (const auto& [address, stretch] : copied) {
      stretches_[transfer.to + (address - *transfer.from)] = stretch;
    }
  }
}

void Chain::feed(Launch& launch) const {
  for (Buffer& buffer : launch.buffers) {
    for (const auto& [address, stretch] : within(buffer.address, buffer.address + buffer.size())) {
      const std::uint64_t offset = address - buffer.address;
      std::vector<Blob::Page> pages;
      for (const std::uint64_t index : differing_pages(stretch.recorded, stretch.replayed)) {
        const Bytes recorded = stretch.recorded.read_page(index);
        const Bytes replayed = stretch.replayed.read_page(index);
        Bytes now = buffer.contents.read(offset + index * page_size, recorded.size());
        for (std::size_t at = 0; at < now.size(); at += stretch.element_size) {
          const std::size_t length = std::min(stretch.element_size, now.size() - at);
          if (std::memcmp(&recorded[at], &now[at], length) == 0) {
            std::memcpy(&now[at], &replayed[at], length);
          }
        }
        if (stretch.recorded.size() == buffer.size()) {
          pages.push_back(make_page(index, now));
        } else {
          buffer.contents = buffer.contents.with_bytes(offset + index * page_size, now);
        }
      }
      buffer.contents = buffer.contents.with_pages(pages);
    }
  }
}

void Chain::advance(const RecordedLaunch& recorded, const Launch& launch, const Outcome& replayed) {
  if (!recorded.outcome || recorded.outcome->fault || replayed.fault) {
    skip(recorded);
    return;
  }
  const ViewChoices no_choices;
  LaunchViews views(launch, no_choices);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    // A margin may end in the middle of another block's element, so it counts only if written.
    if (launch.buffers[i].bounds == Bounds::Margin && !replayed.changed.contains(i) &&
        !recorded.outcome->changed.contains(i)) {
      continue;
    }
    forget(launch.buffers[i].address, launch.buffers[i].size());
    Divergent divergent{recorded.outcome->contents_after(recorded.launch, i),
                        replayed.contents_after(launch, i)};
    if (divergent.recorded != divergent.replayed) {
      for (const TypedView& typed : views.of(i, divergent.recorded)) {
        divergent.element_size = std::max(divergent.element_size, size_of(typed.view.type));
      }
      stretches_[launch.buffers[i].address] = std::move(divergent);
    }
  }
}

void Chain::skip(const RecordedLaunch& recorded) {
  if (recorded.outcome) {
    for (const auto& [place, contents] : recorded.outcome->changed) {
      forget(recorded.launch.buffers[place].address, contents.size());
    }
  }
}

}  // namespace ptxstep
