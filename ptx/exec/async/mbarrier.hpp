#pragma once

#include <cstdint>

#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// What the 8 bytes of an mbarrier say, and what an arrival returns, as an H100 lays them out.
struct MbarrierState {
  static constexpr std::uint32_t largest_count = (1U << 20) - 1;

  std::uint32_t expected = 0;     ///< Arrivals in each phase.
  std::uint32_t pending = 0;      ///< Arrivals still to come in this one.
  std::int32_t transactions = 0;  ///< Below zero if more have completed than were expected so far.
  bool parity = false;            ///< Of the present phase.

  static MbarrierState from_bits(std::uint64_t bits);
  std::uint64_t bits() const;
};

/// One thread's use of an mbarrier in shared memory. Misuse raises a fault at that thread.
class Mbarrier {
 public:
  static void initialize(const Site& site, Space space, std::uint64_t address, std::uint32_t count);

  Mbarrier(const Site& site, Space space, std::uint64_t address);

  const MbarrierState& state() const { return state_; }

  void invalidate();
  /// What the thread has done so far comes before the end of this phase.
  void release() const;
  /// So do its asynchronous accesses of that kind.
  void release_when_done(Asynchrony kind) const;
  /// Later phases expect that many fewer arrivals.
  void drop(std::uint32_t count);
  /// This and the next two may end the phase.
  void arrive(std::uint32_t count);
  void expect_transactions(std::uint32_t count);
  void complete_transactions(std::uint32_t count);
  /// Whether the latest phase with that parity has ended. If so, the thread has now seen it end.
  bool test(bool parity) const;

 private:
  void add_transactions(std::int64_t count);
  void store();

  Site site_;
  std::byte* host_;
  MbarrierState state_;
};

}  // namespace ptxstep::ptx
