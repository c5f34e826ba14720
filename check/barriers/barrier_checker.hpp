#pragma once

#include <set>

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// Finds misuses of barriers that do not deadlock.
class BarrierChecker {
 public:
  explicit BarrierChecker(Context& context)
      : code_(context.launch.code), residents_(context.blocks), log_(context.log) {}

  void on(const BlockStart& start);
  void on(const MemoryAccess& event) {
    if (!event.is_global() && !event.is_shared()) {
      return;
    }
    Block& block = blocks_[event.step.resident];
    WarpAccesses& accesses = block.last_accesses[event.step.warp];
    if ((accesses.last.lanes & ~event.step.lanes) != 0 || !accesses.earlier.empty()) {
      put_aside(accesses, event.step.lanes);
    }
    const Pc previous = (accesses.last.lanes & event.step.lanes) != 0 ? accesses.last.pc : 0;
    accesses.last = {event.step.pc, event.step.lanes, previous};
    if (!block.skipped_into.empty()) {
      check_skipped_into(block, event.step.pc);
    }
  }
  void on(const CollectiveArrival& arrival);
  void on(const BarrierArrival& arrival);
  void on(const BarrierRelease& release);

 private:
  /// The last memory instruction of each of a warp's lanes, grouped by instruction.
  struct WarpAccesses {
    struct Entry {
      Pc pc = 0;
      LaneMask lanes = 0;
      Pc previous = 0;  ///< Their access before that, if it is known.

      Entry among(LaneMask some) const { return {pc, lanes & some, previous}; }
    };
    Entry last;
    std::vector<Entry> earlier;
  };
  struct Block {
    struct Arrival {
      ThreadStep step;
      std::uint32_t threads = 0;
      bool is_aligned = false;
    };
    std::array<std::optional<Arrival>, 16> first_arrivals;
    std::vector<WarpAccesses> last_accesses;
    /// The instructions after a barrier that a thread ran before exiting, without arriving at the
    /// barrier. Each maps to the barrier and that thread.
    std::map<Pc, std::pair<ThreadStep, ThreadStep>> skipped_into;
    /// The lanes of each warp that have arrived at a barrier, by the barrier's place in the source.
    std::map<std::uint64_t, std::array<LaneMask, 32>> arrived_lanes;
  };

  static void put_aside(WarpAccesses& accesses, LaneMask newer);
  void note_skippers(Block& block, const ThreadStep& barrier, std::uint32_t warp,
                     const WarpAccesses::Entry& last);
  void check_skipped_into(Block& block, Pc pc);
  void report_apart(const ThreadStep& step, const ThreadStep& other, std::string_view rule);

  const KernelCode& code_;
  const ResidentBlocks& residents_;
  FindingLog& log_;
  PerBlock<Block> blocks_;
  /// The places of mismatched barriers. A thread that then skips one is not reported again.
  std::set<std::uint64_t> mismatched_;
};

}  // namespace ptxstep::ptx
