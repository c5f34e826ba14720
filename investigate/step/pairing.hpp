#pragma once

#include "investigate/step/line_map.hpp"
#include "investigate/step/timeline.hpp"
#include "replay/diff/buffer_matching.hpp"

namespace ptxstep {

/// Two timelines, and how their addresses and source lines correspond.
class Pairing {
 public:
  Pairing(Timeline& first, Timeline& second);

  Timeline& a;
  Timeline& b;

  /// If true, both sides number their sites alike.
  bool is_one_build() const { return is_one_build_; }
  /// If true, only the compiler or its options differ.
  bool is_one_source() const { return is_one_source_; }
  /// If true, the two sides' hashes of stores can be compared.
  bool has_same_addresses() const { return has_same_addresses_; }

  std::optional<std::size_t> buffer_in_b(std::size_t buffer) const {
    return matching_.in_b(buffer);
  }
  /// Translates an address to the matching buffer. An address outside the buffers is unchanged.
  std::uint64_t address_in_b(std::uint64_t address) const;
  std::uint64_t address_in_a(std::uint64_t address) const;
  /// Pointers compare as buffer plus offset.
  bool are_same(std::uint64_t of_a, std::uint64_t of_b) const {
    return of_a == of_b || (!has_same_addresses_ && address_in_b(of_a) == of_b);
  }
  /// Allows for edits to the source. Returns true if either line is unknown.
  bool are_on_same_line(const ptx::TraceSite& in_a, const ptx::TraceSite& in_b) const;
  bool are_on_same_line(EventRef in_a, EventRef in_b) const {
    return are_on_same_line(a.site(in_a), b.site(in_b));
  }

  const LineMap& lines() const { return lines_; }

  /// Whether each side's memory holds the value that the other side loads, at that load's address.
  bool load_each_others_elements(ValueRef in_a, ValueRef in_b);

  void trace_around(std::uint64_t thread);

 private:
  BufferMatching matching_;
  LineMap lines_;
  bool is_one_build_;
  bool is_one_source_ = false;
  bool has_same_addresses_ = true;
  mutable std::map<std::pair<const ptx::TraceSite*, const ptx::TraceSite*>, bool> same_lines_;
};

}  // namespace ptxstep
