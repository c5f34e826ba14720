#pragma once

#include <optional>

#include "check/core/cached_map.hpp"
#include "check/races/shadow_access.hpp"

namespace ptxstep::ptx {

/// The accesses to one buffer, or one block's shared memory, with which a later one may race.
class AccessHistory {
 public:
  struct Page {
    /// Accesses are kept for every four bytes, until one is smaller.
    unsigned shift = 2;
    std::vector<ShadowAccess> stores;                 ///< The last plain one.
    std::vector<std::array<ShadowAccess, 2>> others;  ///< Since then.
    OverflowReads overflow_reads;
    IdenticalStores identical;  ///< Of the stores that are repeated.

    void refine(unsigned finer_shift);
    /// Whether one of the two has written a byte that the other has accessed.
    bool conflicts_with(const Page& other) const;
  };

  Page& page(std::uint64_t offset) {
    const std::uint64_t number = offset / shadow_page_bytes;
    return pages_.at(number, number, [](Page& /*page*/) {});
  }
  const std::map<std::uint64_t, Page>& pages() const { return pages_.all(); }

  /// The last store that is known of, leaving out polls that changed nothing.
  std::optional<ShadowAccess> last_store(std::uint64_t offset);
  /// Empties it, but keeps its room.
  void reset();

  /// Most buffers are only read, and their reads need not be kept.
  bool keeps_reads = true;
  bool has_dropped_reads = false;
  bool has_been_written = false;

 private:
  CachedMap<Page> pages_;
};

}  // namespace ptxstep::ptx
