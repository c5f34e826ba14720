#pragma once

#include <cstdint>
#include <functional>

#include "replay/diff/buffer_matching.hpp"
#include "replay/views/compare.hpp"

namespace ptxstep {

/// A buffer's contents on both sides, of one length. b's pointers become a's as its pages are read,
/// so that finding them costs no pass of its own.
struct PairedContents {
  Blob a;
  Blob b;
  PageRewriter translate{};

  /// Whether anything but the addresses in pointers differs.
  bool differ() const { return a != b; }
  /// The same with b cut down to the first page that differs, and a's pages elsewhere.
  PairedContents first_differing_page() const;
};

/// Cuts both to the shorter length. Reads as far as the first page that truly differs, and only if
/// a buffer has moved.
PairedContents pair_contents(const Blob& of_a, const Blob& of_b, const BufferMatching& matching);

/// Whether `test` holds for some share of the differences in elements that either launch changed.
/// The shares start at one page and grow, so an early answer reads little.
bool any_written_difference(const PairedContents& before, const PairedContents& after,
                            std::size_t element_size,
                            const std::function<bool(const PairedContents&)>& test);

/// Whether two blobs of one size differ at or after `offset`. Reads at most a page of each.
bool differ_from_offset(const Blob& x, const Blob& y, std::uint64_t offset);

}  // namespace ptxstep
