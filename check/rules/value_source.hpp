#pragma once

#include <functional>
#include <set>

#include "check/rules/rules.hpp"

namespace ptxstep::ptx {

/// Identifies a group of reads: its source line (0 if unknown) and the name of what was read.
using ReadKey = std::pair<std::uint64_t, std::string>;

/// Forces every guard that depends on one of these unwritten reads to `value`.
struct Forcing {
  std::set<ReadKey> reads;
  bool value = false;
  std::uint64_t max_ticks = 0;
};

/// What a source of value events provides besides the events.
struct ValueSource {
  const Rules& rules;
  /// Reruns the current instruction on the registers' current values, without emitting events.
  std::function<void()> run_again;
  const Forcing* forcing = nullptr;
};

}  // namespace ptxstep::ptx
