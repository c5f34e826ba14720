#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Tells running blocks when to give up.
class StopSignal {
 public:
  explicit StopSignal(std::optional<double> timeout_seconds) : timeout_(timeout_seconds) {}

  void raise() { raised_ = true; }
  bool is_raised() const {
    const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start_); };
    return raised_ || (timeout_ && elapsed().count() > *timeout_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  std::optional<double> timeout_;
  std::atomic<bool> raised_ = false;
};

/// Room for one block at a time. It is reused, so memory does not grow with the grid.
class Block {
 public:
  enum class Status : std::uint8_t { Finished, Stalled, Stopped };

  Block(const LaunchState& launch, Tally& tally);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  /// Sets up block `number` of the grid, with nothing left of the one before.
  void start(std::uint64_t number);
  /// Gives its warps turns until they finish, or seem to wait for another block. Throws Fault.
  Status run(const StopSignal& stop);

  std::uint64_t number() const { return number_; }
  /// A hang, at the first thread that could still run.
  Finding describe_hang();

 private:
  void start_warp(Warp& warp) const;

  BlockState state_;
  std::uint64_t number_ = 0;
};

}  // namespace ptxstep::ptx
