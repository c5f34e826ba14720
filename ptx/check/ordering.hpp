#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "ptx/check/knowledge.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// What orders one warp's accesses after others'.
struct WarpOrder {
  Knowledge common;
  LaneMask lanes_apart = 0;  ///< Those that know more than the rest.
  std::vector<Knowledge> apart;
  /// What its next atomic or volatile store hands on, within its block and beyond.
  Knowledge fenced_near;
  Knowledge fenced_far;
  /// When each lane committed the groups that it has not waited for.
  std::map<std::pair<Asynchrony, unsigned>, std::deque<std::uint32_t>> groups;

  const Knowledge& of(unsigned lane) const {
    return (lanes_apart >> lane & 1U) != 0 ? apart[lane] : common;
  }
};

struct BlockOrder {
  struct Gathering {
    Knowledge known;
    Knowledge fenced_far;
    std::vector<Knowledge::Span> arrivals;
  };

  std::uint32_t number = 0;
  std::uint32_t proxy_fence_time = 0;  ///< Of the last by any of its threads.
  std::vector<WarpOrder> warps;
  std::array<Gathering, 16> barriers;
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

  void arrive(const WarpOrder& order, const Site& site, const void* meeting);
  /// Says that reads and awaited work are done, but hands on only the stores that were fenced.
  void arrive_relaxed(const WarpOrder& order, const Site& site, const void* meeting,
                      bool spans_blocks);
  void end_phase(const void* meeting);
  void depart(WarpOrder& order, const Site& site, const void* meeting);

  void commit_group(WarpOrder& order, const Site& site, Asynchrony kind);
  void wait_for_groups(WarpOrder& order, const Site& site, Asynchrony kind,
                       std::uint32_t most_pending, bool awaits_only_reads);
  void signal_when_done(const WarpOrder& order, const Site& site, Asynchrony kind,
                        const void* meeting);

 private:
  struct Meeting {
    std::optional<Knowledge> arriving;
    Knowledge ended;
  };
  struct Handover {
    Knowledge near;
    std::optional<Knowledge> far;
  };

  std::uint32_t release_time();
  void learn(WarpOrder& order, const Warp& warp, LaneMask lanes, const Knowledge& more);
  Knowledge& arriving_at(const void* meeting, std::uint32_t block);

  std::uint32_t now_ = 1;
  bool has_released_ = false;
  std::map<const void*, Meeting> meetings_;
  std::map<const void*, Handover> handovers_;
  /// Lanes tend to learn the same thing one after another.
  std::array<Knowledge, 3> last_join_;
};

}  // namespace ptxstep::ptx
