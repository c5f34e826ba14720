#pragma once

#include <cstdint>
#include <functional>

#include "replay/diff/buffer_matching.hpp"
#include "replay/views/compare.hpp"

namespace ptxstep {

/// A buffer's contents on both sides, of equal length. b's pointers are translated to a's addresses
/// as each page is read, which avoids a separate pass to find them.
struct PairedContents {
  Blob a;
  Blob b;
  PageRewriter translate{};

  /// Whether anything but the addresses in pointers differs.
  bool differ() const { return a != b; }
  /// Returns a copy in which b keeps only its first differing page, and has a's pages elsewhere.
  PairedContents first_differing_page() const;
};

/// Truncates both blobs to the shorter length. Reads pages only if a buffer has moved, and stops at
/// the first page that still differs after its pointers are translated.
PairedContents pair_contents(const Blob& of_a, const Blob& of_b, const BufferMatching& matching);

/// Whether `test` holds for some batch of the differing elements that either launch changed.
/// Batches start at one page and grow, so an early answer reads little.
bool any_written_difference(const PairedContents& before, const PairedContents& after,
                            std::size_t element_size,
                            const std::function<bool(const PairedContents&)>& test);

/// Whether two blobs of one size differ at or after `offset`. Reads at most a page of each.
bool differ_from_offset(const Blob& x, const Blob& y, std::uint64_t offset);

}  // namespace ptxstep
