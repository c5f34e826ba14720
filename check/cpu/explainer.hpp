#pragma once

#include <deque>
#include <set>

#include "check/cpu/event_source.hpp"

namespace ptxstep::ptx {

/// Explains how each finding's address or value was computed. It observes a second, identical run,
/// and keeps the recent steps of only the threads that were found at fault.
class Explainer final : public Observer {
 public:
  /// Thrown once there is nothing left to explain.
  struct Done : std::exception {};

  Explainer(const LoweredKernel& kernel, std::vector<FindingLog::Entry>& entries);
  bool has_work() const { return !waiting_.empty(); }

  void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) override;
  void reach(const Op& op, Warp& warp, LaneMask lanes) override;
  bool tolerate(const Site& /*site*/, const Access& /*access*/, std::uint64_t /*address*/,
                const Fault& fault) override {
    return tolerance_.allows(fault);
  }

 private:
  struct Traced {
    std::uint32_t instruction = 0;
    std::vector<std::uint64_t> reads;
    std::vector<std::uint64_t> writes;
    /// For 32-bit integer arithmetic, the result without wraparound.
    std::optional<std::int64_t> exact;
  };
  using Trace = std::deque<Traced>;
  /// The values that have yet to be explained, during the backward walk through a trace.
  struct Wanted {
    std::set<Slot> registers;
    std::set<std::uint64_t> passed;  ///< Calls' arguments and results, identified by value.

    bool is_empty() const { return registers.empty() && passed.empty(); }
    /// If the step made a wanted value, wants its operands instead. Returns whether to show the
    /// step.
    bool take(const Traced& traced, const InstructionUses& uses);
  };

  Wanted operands_of(const FindingLog::Entry& entry, const InstructionUses& at) const;
  void explain_due(const Op& op);
  void explain(FindingLog::Entry& entry, const InstructionUses& at, const Trace& trace) const;
  /// If the step is a likely cause, adds that to the finding's message and returns a note for it.
  std::string likely_cause(Finding& finding, const Traced& traced,
                           std::optional<bool> is_signed_offset) const;
  void count_repeats(Finding& finding, const InstructionUses& at, const Trace& trace) const;
  Step step_of(const Traced& traced, const Finding& finding) const;

  const LoweredKernel& kernel_;
  MathCalls math_calls_;
  std::multimap<std::uint64_t, FindingLog::Entry*> waiting_;         ///< By tick.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Trace> traces_;  ///< By block and thread.
  std::uint64_t tick_ = 0;
  Tolerance tolerance_;
};

}  // namespace ptxstep::ptx
