#include "replay/launch/partial.hpp"

#include <algorithm>
#include <iterator>

namespace ptxstep {

Outcome expected_of_chosen_blocks(const Launch& launch, const Outcome& recorded,
                                  const Outcome& replayed, const Outcome* control) {
  const Outcome& original = control != nullptr ? *control : replayed;
  Outcome expected{.printed = original.printed};
  for (std::size_t place = 0; place < launch.buffers.size(); ++place) {
    const Blob& before = launch.buffers[place].contents;
    const Blob& ours = replayed.contents_after(launch, place);
    const Blob& theirs = original.contents_after(launch, place);
    std::vector<std::uint64_t> changed;
    std::ranges::set_union(differing_pages(before, ours), differing_pages(before, theirs),
                           std::back_inserter(changed));
    std::vector<Blob::Page> pages;
    for (const std::uint64_t index : changed) {
      Bytes bytes = before.read_page(index);
      const Bytes of_replay = ours.read_page(index);
      const Bytes of_control = theirs.read_page(index);
      const Bytes of_recording = recorded.contents_after(launch, place).read_page(index);
      for (std::size_t at = 0; at < bytes.size(); ++at) {
        if (bytes[at] != of_replay[at] || bytes[at] != of_control[at]) {
          bytes[at] = of_recording[at];
        }
      }
      pages.push_back(make_page(index, bytes));
    }
    expected.set_contents(launch, place, before.with_pages(pages));
  }
  return expected;
}

}  // namespace ptxstep
