#include "replay/run/chain.hpp"

#include "replay/buffers/buffer_types.hpp"

namespace ptxstep {

void Chain::feed(Launch& launch) const {
  for (Buffer& buffer : launch.buffers) {
    const auto found = buffers_.find(buffer.name);
    if (found == buffers_.end() || found->second.recorded.size() != buffer.size()) {
      continue;
    }
    const Divergent& divergent = found->second;
    std::vector<Blob::Page> changes;
    for (const std::uint64_t index : differing_pages(divergent.recorded, buffer.contents)) {
      const Bytes before = divergent.recorded.read_page(index);
      const Bytes now = buffer.contents.read_page(index);
      Bytes merged = divergent.replayed.read_page(index);
      for (std::size_t at = 0; at < now.size(); at += divergent.element_size) {
        const std::size_t length = std::min(divergent.element_size, now.size() - at);
        if (std::memcmp(&before[at], &now[at], length) != 0) {
          std::memcpy(&merged[at], &now[at], length);
        }
      }
      changes.push_back(make_page(index, merged));
    }
    buffer.contents = divergent.replayed.with_pages(changes);
  }
}

void Chain::advance(const RecordedLaunch& recorded, const Launch& launch, const Outcome& replayed) {
  if (!recorded.outcome || recorded.outcome->fault || replayed.fault) {
    skip(recorded);
    return;
  }
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    Divergent divergent{recorded.outcome->contents_after(recorded.launch, i),
                        replayed.contents_after(launch, i)};
    if (divergent.recorded == divergent.replayed) {
      buffers_.erase(launch.buffers[i].name);
      continue;
    }
    for (const TypedView& typed : views_of(launch, i, divergent.recorded)) {
      divergent.element_size = std::max(divergent.element_size, size_of(typed.view.type));
    }
    buffers_[launch.buffers[i].name] = std::move(divergent);
  }
}

void Chain::skip(const RecordedLaunch& recorded) {
  if (recorded.outcome) {
    for (const auto& [place, contents] : recorded.outcome->changed) {
      buffers_.erase(recorded.launch.buffers[place].name);
    }
  }
}

}  // namespace ptxstep
