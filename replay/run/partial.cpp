#include "replay/run/partial.hpp"

namespace ptxstep {

Outcome expected_of_chosen_blocks(const Launch& launch, const Outcome& recorded,
                                  const Outcome& replayed) {
  Outcome expected;
  for (const auto& [place, after] : replayed.changed) {
    const Blob& before = launch.buffers[place].contents;
    std::vector<Blob::Page> pages;
    for (const std::uint64_t index : differing_pages(before, after)) {
      Bytes bytes = before.read_page(index);
      const Bytes ours = after.read_page(index);
      const Bytes theirs = recorded.contents_after(launch, place).read_page(index);
      for (std::size_t at = 0; at < bytes.size(); ++at) {
        bytes[at] = bytes[at] != ours[at] ? theirs[at] : bytes[at];
      }
      pages.push_back(make_page(index, bytes));
    }
    expected.set_contents(launch, place, before.with_pages(pages));
  }
  return expected;
}

}  // namespace ptxstep
