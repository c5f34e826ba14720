#pragma once

#include <span>
#include <vector>

#include "ptx/trace/evaluator.hpp"
#include "ptx/trace/records.hpp"
#include "ptx/trace/spill_arena.hpp"

namespace ptxstep::ptx {

constexpr std::uint32_t no_event = UINT32_MAX;

/// An operand or a result of an instruction.
struct TracedValue {
  std::uint64_t bits = 0;
  std::uint32_t producer = no_event;  ///< The event that produced the value.
  std::uint16_t index = 0;            ///< Its index among that event's results.
  bool is_known = true;               ///< False for a register that nothing has written.
};

/// One instruction, as one thread ran it.
struct Event {
  std::uint64_t address = 0;  ///< For a call's argument, the same in the caller and the callee.
  std::uint32_t site = 0;
  std::uint32_t occurrence = 0;  ///< How often the thread had been at the site before.
  std::uint32_t epoch = 0;       ///< How many barriers the thread had passed.
  std::uint32_t first_value = 0;
  RecordedSpace space = RecordedSpace::Global;
  bool is_executed = true;  ///< False if the guard predicate was false.
  bool is_recorded = true;  ///< False if the results were recomputed, or are unknown.
};

/// The instructions that one thread ran, with each operand linked to the event that produced it.
class History {
 public:
  /// Recomputes the values that were not recorded. Throws InputError if the records do not match
  /// the kernel.
  History(const TracedKernel& kernel, std::span<const Record> records, const ThreadPlace& place,
          Evaluator& evaluator, SpillArena& arena);

  std::uint32_t size() const { return static_cast<std::uint32_t>(events_.size()); }
  const Event& event(std::uint32_t index) const {
    arena_->note_access();
    return events_[index];
  }
  const TraceSite& site(std::uint32_t index) const { return kernel_->sites()[event(index).site]; }

  /// The value of the guard predicate. Call it only if the site has a guard.
  const TracedValue& guard(std::uint32_t index) const { return values_[event(index).first_value]; }
  /// A value for each of the site's inputs, then one for any carry-in. Empty if it did not execute.
  std::span<const TracedValue> inputs(std::uint32_t index) const;
  /// The instruction's results, or the values that it stored.
  std::span<const TracedValue> results(std::uint32_t index) const;

  /// Returns the event for that visit to the site, or `no_event` if there were fewer visits.
  std::uint32_t find(std::uint32_t site, std::uint32_t occurrence) const;
  /// Whether the trace reaches the thread's exit.
  bool is_whole() const;

 private:
  friend class HistoryBuilder;

  const TracedKernel* kernel_;
  SpillArena* arena_;
  std::pmr::vector<Event> events_;
  std::pmr::vector<TracedValue> values_;
  mutable std::pmr::vector<std::uint32_t> by_site_;  // Sorted when first needed.
};

}  // namespace ptxstep::ptx
