#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "check/ordering/vector_clock.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// What orders one warp's accesses after others'.
struct WarpOrder {
  VectorClock common;
  LaneMask diverged_lanes = 0;  ///< Those that know more than the rest.
  std::vector<VectorClock> apart;
  /// What its next atomic or volatile store hands on, within its block and beyond.
  VectorClock fenced_cta;
  VectorClock fenced_gpu;
  /// When each lane committed the groups that it has not waited for.
  std::map<std::pair<Asynchrony, unsigned>, std::deque<std::uint32_t>> groups;

  const VectorClock& of(unsigned lane) const {
    return (diverged_lanes >> lane & 1U) != 0 ? apart[lane] : common;
  }
};

struct BlockOrder {
  struct BarrierClocks {
    VectorClock clock;
    VectorClock fenced_gpu;
    std::vector<VectorClock::Span> arrivals;
  };

  std::uint32_t number = 0;
  std::uint32_t proxy_fence_time = 0;  ///< Of the last by any of its threads.
  std::vector<WarpOrder> warps;
  std::array<BarrierClocks, 16> barriers;
};

/// The agent that makes a thread's accesses of that kind.
std::uint32_t agent_of(std::uint32_t thread, Asynchrony kind);

/// The memory model's "happens before", built up as threads synchronise.
class Ordering {
 public:
  /// The time that an access now has.
  std::uint32_t now() const { return now_; }
  void begin_instruction() { now_ += std::exchange(has_released_, false) ? 1 : 0; }

  void start_block(BlockOrder& order, const BlockState& block, std::uint32_t number);

  void synchronize_lanes(BlockOrder& order, const Warp& warp, LaneMask lanes);
  void arrive_at_barrier(BlockOrder& order, const Warp& warp, std::uint32_t number);
  /// True if the whole block took part.
  bool release_barrier(BlockOrder& order, const BlockState& block, std::uint32_t number);

  void fence(BlockOrder& order, const Warp& warp, LaneMask lanes, bool spans_blocks);
  void fence_proxies(BlockOrder& order) { order.proxy_fence_time = release_time(); }
  /// For atomic, volatile and relaxed accesses to that place.
  void store_strongly(const WarpOrder& order, const void* place, bool spans_blocks);
  void load_strongly(WarpOrder& order, const Warp& warp, LaneMask lanes, const void* place);

  void arrive(const WarpOrder& order, const Site& site, const void* barrier);
  /// Says that reads and awaited work are done, but hands on only the stores that were fenced.
  void arrive_relaxed(const WarpOrder& order, const Site& site, const void* barrier,
                      bool spans_blocks);
  void end_phase(const void* barrier);
  void depart(WarpOrder& order, const Site& site, const void* barrier);

  void commit_group(WarpOrder& order, const Site& site, Asynchrony kind);
  void wait_for_groups(WarpOrder& order, const Site& site, Asynchrony kind,
                       std::uint32_t max_pending, bool awaits_only_reads);
  void signal_when_done(const WarpOrder& order, const Site& site, Asynchrony kind,
                        const void* barrier);

 private:
  struct PhasedBarrier {
    std::optional<VectorClock> arriving;
    VectorClock ended;
  };
  struct ReleaseClocks {
    VectorClock cta;
    std::optional<VectorClock> gpu;
  };

  std::uint32_t release_time();
  void acquire(WarpOrder& order, const Warp& warp, LaneMask lanes, const VectorClock& more);
  VectorClock& arriving_at(const void* barrier, std::uint32_t block);

  std::uint32_t now_ = 1;
  bool has_released_ = false;
  std::map<const void*, PhasedBarrier> phased_barriers_;
  std::map<const void*, ReleaseClocks> release_clocks_;
  /// Lanes tend to acquire the same thing one after another.
  std::array<VectorClock, 3> last_join_;
};

}  // namespace ptxstep::ptx
