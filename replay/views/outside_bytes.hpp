#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "replay/views/page_pair.hpp"
#include "replay/views/tally.hpp"

namespace ptxstep {

/// Counts the differing bytes outside a view, as all differing bytes minus those inside the view.
/// Padding is thus counted while its page is in memory anyway. Thread-safe.
class OutsideBytes {
 public:
  OutsideBytes(const BoundView& a, const Blob& b);

  /// Whether the view leaves out any byte that both sides have. If not, nothing need be noted.
  bool has_gaps() const { return !is_counted_.empty(); }
  /// Counts the differing bytes of page `index`, where `pages` must be. A page counts only once.
  void note_page(std::uint64_t index, PagePair& pages);
  /// Returns the number of differing bytes in these elements of the view.
  std::uint64_t count_inside(const ElementPairs& pairs) const;

  /// Reads the differing pages not yet noted, and returns the total. `inside` sums count_inside.
  std::uint64_t finish(std::uint64_t inside, const PageRewriter& rewrite);

 private:
  const Blob& a_;
  const Blob& b_;
  std::size_t element_size_;
  std::vector<std::atomic<bool>> is_counted_;
  std::atomic<std::uint64_t> differing_ = 0;
};

/// Returns `b` with a's value in every element of the view, so that the two differ only outside the
/// view. Both must have the same size.
Blob keep_only_differences_outside(const BoundView& a, const Blob& b);

}  // namespace ptxstep
