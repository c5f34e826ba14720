#pragma once

#include <span>
#include <vector>

#include "ptx/trace/evaluator.hpp"
#include "ptx/trace/records.hpp"
#include "ptx/trace/spill_arena.hpp"

namespace ptxstep::ptx {

constexpr std::uint32_t no_event = UINT32_MAX;

/// What an instruction read or made.
struct TracedValue {
  std::uint64_t bits = 0;
  std::uint32_t maker = no_event;  ///< The event whose result it is.
  std::uint16_t index = 0;         ///< Among that event's results.
  bool is_known = true;            ///< False for a register that nothing has written.
};

/// One instruction, as one thread ran it.
struct Event {
  std::uint64_t address = 0;  ///< For a call's argument, one that both ends agree on.
  std::uint32_t site = 0;
  std::uint32_t occurrence = 0;  ///< How often the thread had been at the site before.
  std::uint32_t epoch = 0;       ///< How many barriers it had passed.
  std::uint32_t first_value = 0;
  RecordedSpace space = RecordedSpace::Global;
  bool is_executed = true;  ///< False if its guard was.
  bool is_recorded = true;  ///< False if its results were worked out, or are not known.
};

/// All that one thread did, with each operand tied to the event that made it.
class History {
 public:
  /// Values that were not recorded are worked out. Throws InputError if the records do not fit the
  /// kernel.
  History(const TracedKernel& kernel, std::span<const Record> records, const ThreadPlace& place,
          Evaluator& evaluator, SpillArena& arena);

  std::uint32_t size() const { return static_cast<std::uint32_t>(events_.size()); }
  const Event& event(std::uint32_t index) const {
    arena_->note_access();
    return events_[index];
  }
  const TraceSite& site(std::uint32_t index) const { return kernel_->sites()[event(index).site]; }

  /// Only if the site has one.
  const TracedValue& guard(std::uint32_t index) const { return values_[event(index).first_value]; }
  /// One for each of the site's, and then one that stands for any carry. None unless it ran.
  std::span<const TracedValue> inputs(std::uint32_t index) const;
  /// Its results, or what it stored.
  std::span<const TracedValue> results(std::uint32_t index) const;

  /// `no_event` if the thread did not come to the site that often.
  std::uint32_t find(std::uint32_t site, std::uint32_t occurrence) const;
  /// Whether the thread was followed to its exit.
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
