#pragma once

#include <optional>

#include "check/core/cached_map.hpp"
#include "check/races/shadow_access.hpp"

namespace ptxstep::ptx {

/// The shadow of a buffer or a block's shared memory: the accesses that a later one may race with.
class AccessHistory {
 public:
  struct Page {
    /// Log2 of the cell size. A cell is four bytes until a smaller access splits the page's cells.
    unsigned shift = 2;
    std::vector<ShadowAccess> stores;                 ///< Each cell's last plain store.
    std::vector<std::array<ShadowAccess, 2>> others;  ///< Other accesses since that store.
    OverflowReads overflow_reads;
    IdenticalStores identical;  ///< For the cells whose store `is_repeated`.

    void refine(unsigned finer_shift);
  };

  /// Whether one of these histories of one page has a write to a byte that another has an access
  /// to.
  static bool have_conflict(std::span<const Page* const> pages);

  Page& page(std::uint64_t offset) {
    const std::uint64_t number = offset / shadow_page_bytes;
    return pages_.at(number, number, [](Page& /*page*/) {});
  }
  const std::map<std::uint64_t, Page>& pages() const { return pages_.all(); }

  /// The last recorded store, ignoring polls that changed nothing.
  std::optional<ShadowAccess> last_store(std::uint64_t offset);
  /// Clears the history, but keeps the allocations.
  void reset();

  /// Most buffers are only read, and their reads need not be kept.
  bool keeps_reads = true;
  bool has_dropped_reads = false;
  bool has_been_written = false;

 private:
  CachedMap<Page> pages_;
};

}  // namespace ptxstep::ptx
