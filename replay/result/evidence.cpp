#include "replay/result/evidence.hpp"

#include <algorithm>

namespace ptxstep {

bool ReadingAllowance::take(const KeptContents& contents) {
  if (left_ == 0) {
    return false;
  }
  // Shared pages are not read, but the lists of them are held in memory.
  constexpr std::uint64_t cost_of_listing_a_page = 4 * kib;
  const Blob& a = contents.a.contents();
  const std::uint64_t indices = contents.a.view().is_sparse() ? a.size() : 0;
  left_ -= std::min(left_, differing_pages(a, contents.b).size() * page_size + indices +
                               contents.b.pages().size() * cost_of_listing_a_page);
  return true;
}

}  // namespace ptxstep
