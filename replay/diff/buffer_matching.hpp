#pragma once

#include <optional>
#include <vector>

#include "harness/model/outcome.hpp"

namespace ptxstep {

/// Which buffer of one launch stands for which of another, whatever their addresses.
class BufferMatching {
 public:
  /// Declared buffers match by name and variables by symbol. The rest match if the same parameter,
  /// or the same word of matched buffers, points to them.
  BufferMatching(const Launch& a, const Launch& b);

  std::optional<std::size_t> in_b(std::size_t buffer_of_a) const { return a_to_b_[buffer_of_a]; }
  std::optional<std::size_t> in_a(std::size_t buffer_of_b) const { return b_to_a_[buffer_of_b]; }

  /// Rewrites the pointers in b's bytes to a's addresses, wherever a has a pointer too, so that
  /// they compare as buffer plus offset.
  void translate(ByteSpan of_a, MutableByteSpan of_b) const;
  Blob translated(const Blob& of_a, const Blob& of_b) const;

 private:
  void pair(std::size_t of_a, std::size_t of_b);
  void pair_targets(ByteSpan of_a, ByteSpan of_b);
  void pair_by_stored_pointers();

  const Launch& a_;
  const Launch& b_;
  AddressMap addresses_a_;
  AddressMap addresses_b_;
  std::vector<std::optional<std::size_t>> a_to_b_;
  std::vector<std::optional<std::size_t>> b_to_a_;
  std::vector<std::size_t> paired_;  ///< Buffers of a, in the order in which they were matched.
  bool any_moved_ = false;
};

}  // namespace ptxstep
