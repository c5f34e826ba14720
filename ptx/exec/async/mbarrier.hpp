#pragma once

#include <cstdint>

#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// The state in an mbarrier's 8 bytes, in an H100's layout. An arrival returns the same bits.
struct MbarrierState {
  static constexpr std::uint32_t largest_count = (1U << 20) - 1;

  std::uint32_t expected = 0;      ///< Arrivals in each phase.
  std::uint32_t pending = 0;       ///< Arrivals still to come in the current phase.
  std::int32_t transactions = 0;   ///< Below zero if more have completed than were expected so far.
  bool parity = false;             ///< The parity of the current phase.
  bool has_second_layout = false;  ///< It was initialised with .layout::v1.

  static MbarrierState from_bits(std::uint64_t bits);
  std::uint64_t bits() const;
};

/// One thread's use of an mbarrier in shared memory. Misuse raises a fault at that thread.
class Mbarrier {
 public:
  static void initialize(const Site& site, Space space, std::uint64_t address, std::uint32_t count,
                         bool has_second_layout);

  Mbarrier(const Site& site, Space space, std::uint64_t address);

  const MbarrierState& state() const { return state_; }

  void invalidate();
  /// Orders the thread's earlier accesses before the end of the current phase.
  void release() const;
  /// Orders the thread's asynchronous accesses of that kind before the end of the current phase.
  void release_when_done(Asynchrony kind) const;
  /// Lowers the number of arrivals that later phases expect by `count`.
  void drop(std::uint32_t count);
  /// This and the next two may end the phase.
  void arrive(std::uint32_t count);
  void expect_transactions(std::uint32_t count);
  void complete_transactions(std::uint32_t count);
  /// Returns whether the latest phase with that parity has ended. If so, this acts as an acquire.
  bool test(bool parity) const;

 private:
  void add_transactions(std::int64_t count);
  void store();

  Site site_;
  std::byte* host_;
  MbarrierState state_;
};

}  // namespace ptxstep::ptx
