#pragma once

#include <optional>
#include <vector>

#include "replay/views/compare.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Pairs the buffers of one launch with those of another, even if their addresses differ.
class BufferMatching {
 public:
  /// Declared buffers and variables match by name. The rest match if they hold the same argument
  /// of one operator, or if the same parameter, or the same word of matched buffers, points to
  /// them. Margins never match.
  BufferMatching(const Launch& a, const Launch& b);

  std::optional<std::size_t> in_b(std::size_t buffer_of_a) const { return a_to_b_[buffer_of_a]; }
  std::optional<std::size_t> in_a(std::size_t buffer_of_b) const { return b_to_a_[buffer_of_b]; }

  /// Rewrites the pointers in b's bytes to a's addresses, wherever a has a pointer too, so that
  /// they compare as buffer plus offset.
  void translate(ByteSpan of_a, MutableByteSpan of_b) const { translator_(of_a, of_b); }
  /// Returns `translate` as a function that may outlive the launches.
  const PageRewriter& translator() const { return translator_; }
  /// If no matched buffer has moved, there is nothing to translate.
  bool any_moved() const { return any_moved_; }
  /// Two matchings with the same digest translate pointers in the same way.
  Digest translation_digest() const;

 private:
  void pair(std::size_t of_a, std::size_t of_b);
  void pair_variables_by_source_name();
  void pair_by_tensors();
  void pair_targets(ByteSpan of_a, ByteSpan of_b);
  void pair_by_stored_pointers();
  bool pair_targets_in(const Blob& of_a, const Blob& of_b);
  void pair_captured_at_one_address();
  PageRewriter make_translator() const;
  bool is_complete() const;
  bool unpaired_buffers_overlap() const;

  const Launch& a_;
  const Launch& b_;
  AddressMap addresses_a_;
  AddressMap addresses_b_;
  /// The address range that covers all of a's buffers. It quickly rules out most non-pointers.
  std::uint64_t lowest_in_a_ = UINT64_MAX;
  std::uint64_t span_of_a_ = 0;
  std::vector<std::optional<std::size_t>> a_to_b_;
  std::vector<std::optional<std::size_t>> b_to_a_;
  std::size_t max_pairs_ = 0;
  std::vector<std::size_t> paired_;  ///< Buffers of a, in the order in which they were matched.
  bool any_moved_ = false;
  PageRewriter translator_;
};

}  // namespace ptxstep
