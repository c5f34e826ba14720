#pragma once

#include "check/core/checker_set.hpp"
#include "check/ordering/ordering.hpp"
#include "check/races/access_history.hpp"
#include "check/races/deferred_reads.hpp"
#include "check/races/race_groups.hpp"

namespace ptxstep::ptx {

/// Thrown when a buffer is first written after reads of it were dropped. The run must begin again.
struct ReadsWereNeeded : std::exception {
  explicit ReadsWereNeeded(std::uint64_t buffer) : address(buffer) {}
  std::uint64_t address;
};

/// Finds data races: two unordered accesses to one location, at least one of them a write.
class RaceChecker {
 public:
  explicit RaceChecker(Context& context)
      : context_(context),
        ordering_(context.blocks),
        groups_(context.launch.code),
        has_lockstep_(context.launch.code.runs_in_lockstep()) {}

  template <typename Event>
    requires Consumes<Ordering, Event>
  void on(const Event& event) {
    ordering_.on(event);
  }
  void on(const BlockStart& start);
  void on(const BarrierRelease& release);
  void on(const MemoryAccess& event);
  /// Stores that left the value as it was do not race with each other.
  void on(const InstructionEnd& /*end*/) {
    if (!concurrent_stores_.empty()) {
      report_concurrent_stores();
    }
  }

  /// The last store to the location that one lane of `event` accessed.
  std::optional<ThreadStep> last_store_before(const MemoryAccess& event, unsigned lane);
  /// The access history of each global buffer, by the buffer's address.
  const std::map<std::uint64_t, AccessHistory>& buffers() const { return buffers_.all(); }

 private:
  struct Block {
    AccessHistory shared;
    DeferredReads deferred;
    std::vector<Pc> last_polls;  ///< Each warp's last poll.
  };
  struct Visit {
    const MemoryAccess& event;
    const VectorClock* clock = nullptr;
    std::uint32_t block_time = 0;
    unsigned lane = 0;
    ShadowAccess access;
    bool is_silent = false;  ///< Leaves memory unchanged. Set only for polls and volatile stores.
    /// Threads' stores after this time are not visible to this async-proxy access.
    std::uint32_t proxy_fence_time = UINT32_MAX;

    bool follows(const ShadowAccess& earlier) const;
    /// Like `follows`, but slower: it also counts synchronisation that orders only reads.
    bool is_safe_after(const ShadowAccess& earlier) const;
    bool follows_identical_store(const IdenticalStores& identical, std::size_t cell) const;
  };
  struct Conflict {
    WarpStep step;
    unsigned lane = 0;
    ShadowAccess earlier;
    ShadowAccess later;
    Extent extent;
    std::uint64_t address = 0;
    std::uint64_t value_size = 0;
    bool lacks_proxy_fence = false;
  };
  struct ConcurrentStore {
    Conflict conflict;
    const std::byte* host = nullptr;
    Bytes before;
  };

  AccessHistory& history_of(const MemoryAccess& event);
  ShadowAccess shadow_access_of(const MemoryAccess& event) const;
  bool may_overlap(const ShadowAccess& a, const ShadowAccess& b) const;
  bool defer_read(const MemoryAccess& event, LaneMask lanes, DeferredReads& deferred);
  void check_now(const MemoryAccess& event, LaneMask lanes, AccessHistory& shadow,
                 DeferredReads* deferred);
  static void catch_up(DeferredReads& deferred, const ByteRange& written, std::uint32_t block_time,
                       AccessHistory& shadow);
  void visit_lane(Visit& visit, AccessHistory& shadow);
  void visit_store(Visit& visit, AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  void check_others_before_store(Visit& visit, AccessHistory::Page& page, std::size_t cell,
                                 std::uint64_t offset, bool is_concurrent);
  void check_overflow_reads(const Visit& visit, const ShadowAccess& write,
                            AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  void visit_other(Visit& visit, AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  Conflict conflict_of(const Visit& visit, const ShadowAccess& earlier, std::uint64_t offset) const;
  static std::string_view what_is_lacking(const Conflict& conflict);
  void report(const Conflict& conflict);
  void report_concurrent_stores();

  Context& context_;
  Ordering ordering_;
  RaceGroups groups_;
  PerBlock<Block> blocks_;
  CachedMap<AccessHistory> buffers_;
  bool has_lockstep_;
  std::vector<ConcurrentStore> concurrent_stores_;
};

}  // namespace ptxstep::ptx
