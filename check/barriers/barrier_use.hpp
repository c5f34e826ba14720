#pragma once

#include <set>

#include "check/core/finding_log.hpp"
#include "check/core/rules.hpp"

namespace ptxstep::ptx {

/// Finds barriers that are used against the rules, and yet do not deadlock.
class BarrierUse {
 public:
  struct Block {
    struct Arrival {
      Moment moment;
      std::uint32_t threads = 0;
    };
    std::array<std::optional<Arrival>, 16> first_arrivals;
    /// The last ops to access memory, each with the lanes of the warp for which it was the last.
    std::vector<std::vector<std::pair<std::uint32_t, LaneMask>>> last_accesses;
    /// Ops after a barrier that threads ran on their way out, without coming to that barrier.
    std::map<std::uint32_t, std::pair<Moment, Moment>> skipped_into;
    /// The lanes of each warp that have come to a barrier, by its place in the source.
    std::map<std::uint64_t, std::array<LaneMask, 32>> comers;
  };

  BarrierUse(FindingLog& log, const Rules& rules) : log_(log), rules_(rules) {}

  static void start_block(Block& state, const BlockState& block);
  void note_access(Block& state, const Op& op, Warp& warp, LaneMask lanes);
  void check_collective(const Op& op, Warp& warp, LaneMask lanes);
  void check_arrival(Block& state, Warp& warp, std::uint32_t number);
  void check_release(Block& state, BlockState& block, std::uint32_t number);

 private:
  void check_skipped_into(Block& state, std::uint32_t op);
  bool may_be_early_exit(const LoweredKernel& kernel, std::uint32_t barrier, std::uint32_t access);
  void report_apart(const Site& site, const Moment& other, std::string_view rule);

  FindingLog& log_;
  const Rules& rules_;
  /// The places of barriers that paired wrongly. That threads then miss one is no second fault.
  std::set<std::uint64_t> mismatched_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, bool>
      merged_tails_;  ///< By barrier and access.
};

}  // namespace ptxstep::ptx
