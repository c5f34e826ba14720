#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "check/core/resident_blocks.hpp"
#include "check/ordering/vector_clock.hpp"

namespace ptxstep::ptx {

/// One warp's vector clocks, which order its accesses after those of other threads.
struct WarpOrder {
  VectorClock common;
  LaneMask diverged_lanes = 0;  ///< The lanes whose clocks, in `apart`, are ahead of `common`.
  std::vector<VectorClock> apart;
  /// The clocks that the warp's next atomic or volatile store releases, at CTA and GPU scope.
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
  std::uint32_t proxy_fence_time = 0;  ///< The time of the last proxy fence in the block.
  std::vector<WarpOrder> warps;
  std::array<BarrierClocks, 16> barriers;
};

/// The agent that makes a thread's accesses of that kind.
std::uint32_t agent_of(std::uint32_t thread, Asynchrony kind);

/// The memory model's "happens before", built up as threads synchronise.
class Ordering {
 public:
  explicit Ordering(const ResidentBlocks& blocks) : blocks_(blocks) {}

  /// The timestamp for an access made now.
  std::uint32_t now() const { return now_; }
  const BlockOrder& order_of(std::uint32_t resident) const { return orders_[resident]; }

  void on(const BlockStart& start);
  void on(const MemoryAccess& event) {
    advance_to(event.step);
    if (event.semantics.is_strong) {
      synchronize_through(event);
    }
  }
  void on(const WarpSync& sync);
  void on(const BarrierArrival& arrival);
  void on(const BarrierRelease& release);
  void on(const Fence& fence);
  void on(const ProxyFence& fence);
  void on(const PhaseArrival& arrival);
  void on(const PhaseEnd& end);
  void on(const PhaseWait& wait);
  void on(const AsyncCommit& commit);
  void on(const AsyncWait& wait);
  void on(const AsyncSignal& signal);

  bool is_of_whole_block(const BarrierRelease& release) const;

 private:
  struct PhasedBarrier {
    std::optional<VectorClock> arriving;
    VectorClock ended;
  };
  struct ReleaseClocks {
    VectorClock cta;
    std::optional<VectorClock> gpu;
  };

  /// (0, address) for global memory, or (resident block + 1, address) for shared memory.
  using Place = std::pair<std::uint32_t, std::uint64_t>;

  /// Time advances only between instructions, and only if something has been released.
  void advance_to(const WarpStep& step) {
    if (has_released_ && step.tick != tick_) {
      has_released_ = false;
      ++now_;
    }
    tick_ = step.tick;
  }
  /// Advances the time to `step`, and returns its warp's clocks.
  WarpOrder& enter(const WarpStep& step);
  std::uint32_t release_time();
  void acquire(const WarpStep& step, LaneMask lanes, const VectorClock& more);
  VectorClock& arriving_at(PhasedBarrierId barrier, std::uint32_t block);
  void synchronize_through(const MemoryAccess& event);
  void load_strongly(const WarpStep& step, LaneMask lanes, const Place& place);
  void store_strongly(const WarpOrder& order, const Place& place, bool spans_blocks);

  const ResidentBlocks& blocks_;
  PerBlock<BlockOrder> orders_;
  std::uint32_t now_ = 1;
  std::uint64_t tick_ = 0;
  bool has_released_ = false;
  std::map<PhasedBarrierId, PhasedBarrier> phased_barriers_;
  std::map<Place, ReleaseClocks> release_clocks_;
  /// The last join's operands and result. Consecutive lanes tend to acquire the same clock.
  std::array<VectorClock, 3> last_join_;
};

}  // namespace ptxstep::ptx
