#include "investigate/shrink/reduce.hpp"

#include <algorithm>
#include <set>

#include "harness/data/element.hpp"
#include "harness/launch/pointer_types.hpp"
#include "investigate/shrink/bisect.hpp"
#include "investigate/shrink/blocks.hpp"
#include "replay/cut/data.hpp"
#include "replay/cut/parameters.hpp"
#include "replay/cut/reach.hpp"

namespace ptxstep::shrink {
namespace {

/// Unless redacting, a footprint or a piece no larger than these sizes is not cut further.
constexpr std::uint64_t small_footprint = 256 * kib;
constexpr std::uint64_t small_piece = 4 * kib;

/// Estimates size on disk. Each range may cost a chunk, an index entry and a journal entry.
std::uint64_t stored_size(const RangeSet& data) { return data.size() + 128 * data.ranges().size(); }

/// Cuts one launch step by step. At every moment the launch meets the goal.
class Reducer {
 public:
  Reducer(Launch launch, Trials& trials) : launch_(std::move(launch)), trials_(trials) {}

  const Launch& launch() const { return launch_; }

  void cut_blocks() { launch_ = shrink::cut_blocks(launch_, trials_); }

  /// Replaces the data that the launch never reads with zeros. Returns false if the reads cannot be
  /// measured, or the goal is then missed.
  bool cut_to_footprint() {
    const std::optional<Reach> measured = trials_.measure_reach(launch_);
    if (!measured) {
      return false;
    }
    const Reach& reach = *measured;
    const RangeSet unread = program_data(launch_) - reach.read - goal().pinned;
    Launch smaller = with_stand_ins(launch_, unread, StandIn::Zeros);
    if (smaller.cut->unwritten.ranges().size() > max_ranges) {
      smaller = with_cut(smaller, [&](Cut& cut) { cut.unwritten = cut.unwritten & reach.read; });
    }
    if (!accept(smaller)) {
      return false;
    }
    drop_buffers_outside(reach.read | reach.written);
    return true;
  }

  /// Replaces the candidates that the goal does not need with stand-ins. False if time ran out.
  bool cut_bytes(RangeSet candidates, bool by_element) {
    // A null pointer would cause a new fault, which a vague goal would mistake for the original.
    const RangeSet pointers = stored_pointers(launch_, candidates);
    if (goal().is_vague() || pointers.size() <= small_footprint) {
      candidates = candidates - pointers;
    }
    candidates = candidates - goal().pinned;
    if (!goal().is_vague()) {
      return bisect_bytes(candidates, by_element, stand_in_that_cures(candidates));
    }
    const Launch start = launch_;
    // Zeros seldom meet a goal by accident, so bisect first and check only the result for that.
    const bool is_done = bisect_bytes(candidates, by_element, std::nullopt);
    const auto other = stand_in_that_fails(candidates & launch_.cut->removed);
    if (!other) {
      return is_done;
    }
    launch_ = start;
    return bisect_bytes(candidates, by_element, other);
  }

  void redact_parameters() {
    for (const ParameterField& field : parameter_fields(launch_)) {
      if (const std::optional<ElementType> type = float_type_of(field)) {
        redact_float(field, *type);
      }
    }
    if (!goal().is_vague() || trials_.is_on_cpu()) {
      redact_integers(payload_integers(launch_));
    }
  }

  /// Allows all blocks to run if the goal is still met. A GPU can then run the unmodified binary,
  /// which may be the cause of a difference.
  void try_all_blocks() {
    if (!launch_.cut->blocks.is_empty() && !trials_.is_spent() &&
        trials_.passes_unchecked(with_blocks(launch_, {}))) {
      launch_ = with_cut(launch_, [](Cut& cut) { cut.may_run_all_blocks = true; });
    }
  }

 private:
  const Goal& goal() const { return trials_.goal(); }

  bool accept(Launch smaller) {
    const bool passes = trials_.passes(smaller);
    if (passes) {
      launch_ = std::move(smaller);
    }
    return passes;
  }

  /// Keeps the buffers that a parameter or the remaining data points to: changed code may use them.
  void drop_buffers_outside(const RangeSet& used) {
    std::set<std::string> wanted;
    for (const ParameterPointer& pointer : parameter_pointers(launch_)) {
      wanted.insert(launch_.buffers[pointer.target.buffer].name);
    }
    const AddressMap targets(launch_.buffers);
    const Bytes words =
        read_addresses(launch_, {}, stored_pointers(launch_, program_data(launch_)));
    for (std::size_t at = 0; at + sizeof(DeviceAddress) <= words.size();
         at += sizeof(DeviceAddress)) {
      if (const auto target = targets.resolve(load<DeviceAddress>(words, at))) {
        wanted.insert(launch_.buffers[target->buffer].name);
      }
    }
    Launch fewer = launch_;
    const std::size_t dropped = std::erase_if(fewer.buffers, [&](const Buffer& buffer) {
      // Views of sparse matrices name their index buffers.
      const bool is_in_a_view = std::ranges::any_of(launch_.buffers, [&](const Buffer& other) {
        return other.view.find("=" + buffer.name) != std::string::npos;
      });
      return !buffer.is_variable() && !wanted.contains(buffer.name) && !is_in_a_view &&
             (addresses_of(buffer) & used).is_empty();
    });
    const RangeSet left = addresses_of(fewer);
    if (dropped != 0) {
      accept(with_cut(fewer, [&](Cut& cut) {
        cut.removed = cut.removed & left;
        cut.ignored = cut.ignored & left;
        cut.unwritten = cut.unwritten & left;
      }));
    }
  }

  /// Finds a stand-in that causes neither the failure nor a fault that the failure would hide.
  std::optional<StandIn> stand_in_that_cures(const RangeSet& data) {
    // A race needs only that its values differ, whatever they are.
    if (data.is_empty() || goal().is_race()) {
      return std::nullopt;
    }
    for (const StandIn stand_in : mild_stand_ins) {
      if (trials_.is_cured(with_stand_ins(launch_, data, stand_in))) {
        return stand_in;
      }
    }
    return std::nullopt;
  }

  /// Finds another stand-in for `replaced` that misses the vague goal. If there is one, the current
  /// stand-ins met the goal by accident.
  std::optional<StandIn> stand_in_that_fails(const RangeSet& replaced) {
    const auto fails = [&](StandIn stand_in) {
      return !replaced.is_empty() &&
             !trials_.passes_unchecked(with_stand_ins(launch_, replaced, stand_in));
    };
    // Many loops end only at -1, so small stand-ins would keep them running.
    if (goal().is_timeout() && fails(StandIn::MinusOne)) {
      return StandIn::MinusOne;
    }
    return fails(StandIn::Counting) ? std::optional(StandIn::Counting) : std::nullopt;
  }

  /// `harmless` is a stand-in that is known not to meet the goal by itself.
  bool try_removing(const RangeSet& part, std::optional<StandIn> harmless) {
    const auto accepts = [&](StandIn stand_in) {
      return accept(with_stand_ins(launch_, part, stand_in));
    };
    const auto survives = [&](StandIn stand_in) {
      return trials_.passes_unchecked(with_stand_ins(launch_, part, stand_in));
    };
    if (!goal().is_vague()) {
      // Try several stand-ins: zeros turn quotients into NaNs, and equal stores do not race.
      return (harmless && accepts(*harmless)) ||
             ((!harmless || survives(*harmless)) && std::ranges::any_of(mild_stand_ins, accepts));
    }
    if (harmless) {
      // An output must not depend on the part at all. Try two stand-ins, as one may equal the data.
      return (goal().finding || survives(StandIn::Zeros)) && accepts(*harmless);
    }
    return accepts(StandIn::Zeros) ||
           (trials_.is_on_cpu() && !goal().is_timeout() && accepts(StandIn::Ones));
  }

  std::vector<RangeSet> split(const RangeSet& part, bool by_element) const {
    std::vector<RangeSet> pieces;
    std::size_t place = 0;
    for (std::size_t i = 0; i < launch_.buffers.size(); ++i) {
      if (RangeSet piece = part & addresses_of(launch_.buffers[i]); !piece.is_empty()) {
        pieces.push_back(std::move(piece));
        place = i;
      }
    }
    if (pieces.size() > 1) {
      return pieces;
    }
    if (!by_element && stored_size(part) <= small_piece + stored_size({0, 1})) {
      return {};
    }
    return halves_of(part, size_of(element_type_in(launch_, place)),
                     launch_.buffers[place].address.value);
  }

  bool bisect_bytes(const RangeSet& candidates, bool by_element, std::optional<StandIn> harmless) {
    return bisect(
        candidates,
        {.try_removing = [&](const RangeSet& part) { return try_removing(part, harmless); },
         .split = [&](const RangeSet& part) { return split(part, by_element); },
         .must_stop = [&] { return trials_.is_spent(); }});
  }

  /// Tries 1.0 before 0.0, because zero would cancel whatever the parameter scales.
  void redact_float(const ParameterField& field, ElementType type) {
    const Launch with_zero = with_replaced_parameters(launch_, {&field, 1}, std::byte{0});
    Launch with_one = with_zero;
    encode_real(component_type(type), 1,
                MutableByteSpan(with_one.parameter_bytes).subspan(field.position, field.size));
    const auto settles = [&](const Launch& changed) {
      return changed.parameter_bytes == launch_.parameter_bytes || accept(changed);
    };
    if (!settles(with_one)) {
      settles(with_zero);
    }
  }

  void redact_integers(std::span<const ParameterField> fields) {
    if (fields.empty() || accept(with_replaced_parameters(launch_, fields, std::byte{0})) ||
        fields.size() == 1) {
      return;
    }
    redact_integers(fields.first(fields.size() / 2));
    redact_integers(fields.subspan(fields.size() / 2));
  }

  Launch launch_;
  Trials& trials_;
};

std::optional<Reduced> reduce_with(const Launch& launch, Trials& trials, bool redact) {
  Reducer reducer(launch, trials);
  if (trials.is_on_cpu()) {
    reducer.cut_blocks();
  }
  const bool has_footprint = reducer.cut_to_footprint();
  const RangeSet data = program_data(reducer.launch());
  bool is_done = true;
  if (redact || !has_footprint || stored_size(data) > small_footprint) {
    if (!trials.take_as_baseline(reducer.launch())) {
      return std::nullopt;
    }
    is_done = reducer.cut_bytes(data, redact);
  }
  if (redact) {
    reducer.redact_parameters();
  }
  if (!trials.goal().finding) {
    reducer.try_all_blocks();
  }
  std::optional<Outcome> outcome = trials.confirm(reducer.launch());
  if (!outcome) {
    return std::nullopt;
  }
  return Reduced{reducer.launch(), std::move(*outcome), !is_done};
}

}  // namespace

std::optional<Reduced> reduce(const Launch& launch, const Goal& goal, TrialRunner& runner,
                              const ReduceOptions& options) {
  {
    Trials has_short_timeout(runner, goal, options.budget_seconds, true);
    if (auto reduced = reduce_with(launch, has_short_timeout, options.redact);
        reduced || !goal.is_timeout()) {
      return reduced;
    }
  }
  // The trials that seemed to hang were only slow, so try again with the full timeout.
  Trials patient(runner, goal, options.budget_seconds, false);
  return reduce_with(launch, patient, options.redact);
}

RangeSet needed_among(const RangeSet& addresses, const Launch& launch, const Goal& goal,
                      TrialRunner& runner, double budget_seconds) {
  Trials trials(runner, goal, budget_seconds, true);
  Reducer reducer(launch, trials);
  if (trials.take_as_baseline(launch)) {
    reducer.cut_bytes(addresses, true);
  }
  return addresses - reducer.launch().cut->removed;
}

}  // namespace ptxstep::shrink
