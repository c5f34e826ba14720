#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "replay/views/page_pair.hpp"
#include "replay/views/tally.hpp"

namespace ptxstep {

/// Counts the differing bytes that a view does not show. They are all that differ less those that
/// it shows, so padding is counted while its page is in memory anyway. Safe from many threads.
class OutsideBytes {
 public:
  OutsideBytes(const BoundView& a, const Blob& b);

  /// Whether the view leaves out any byte that both sides have. If not, nothing need be noted.
  bool has_gaps() const { return !is_counted_.empty(); }
  /// `pages` are at page `index`. Noting one again changes nothing.
  void note_page(std::uint64_t index, PagePair& pages);
  /// The differing bytes of elements that the view shows.
  std::uint64_t count_inside(const ElementPairs& pairs) const;

  /// Reads the differing pages that were never noted. `inside` is the sum of count_inside.
  std::uint64_t finish(std::uint64_t inside, const PageRewriter& rewrite);

 private:
  const Blob& a_;
  const Blob& b_;
  std::size_t element_size_;
  std::vector<std::atomic<bool>> is_counted_;
  std::atomic<std::uint64_t> differing_ = 0;
};

/// `b` with a's elements wherever the view shows one, so that they differ only outside it. Both
/// have one size.
Blob keep_only_differences_outside(const BoundView& a, const Blob& b);

}  // namespace ptxstep
