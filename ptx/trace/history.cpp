#include "ptx/trace/history.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/error.hpp"

namespace ptxstep::ptx {
namespace {

std::size_t input_count(const TraceSite& site) {
  return site.inputs.size() + (site.reads_carry() ? 1 : 0);
}

}  // namespace

class HistoryBuilder {
 public:
  HistoryBuilder(History& history, std::span<const Record> records, const ThreadPlace& place,
                 Evaluator& evaluator)
      : history_(history),
        kernel_(*history.kernel_),
        records_(records),
        evaluator_(evaluator),
        visits_(kernel_.sites().size()) {
    for (const SpecialSlot& special : kernel_.lowered().special_slots) {
      specials_[special.slot] = special.component != nullptr
                                    ? special.source->vector(place).*special.component
                                    : special.source->scalar(place);
    }
  }

  void build() {
    reserve();
    while (!records_.empty()) {
      add_event();
    }
    const LoweredKernel& lowered = kernel_.lowered();
    const auto first_site = std::ranges::find(
        kernel_.sites(), &lowered.functions.at(lowered.address), &TraceSite::function);
    if (history_.size() != 0 && &history_.site(0) != std::to_address(first_site)) {
      refuse();
    }
  }

 private:
  struct Frame {
    const LoweredFunction* function = nullptr;
    const CallSite* call = nullptr;  // The call that created this frame.
    std::unordered_map<Slot, TracedValue> registers;
  };

  [[noreturn]] static void refuse() {
    throw InputError("the trace does not fit the kernel's code: something has overwritten it");
  }

  /// Sizes the vectors up front, since the arena never reuses what a growing vector frees.
  void reserve() {
    std::size_t events = 0;
    std::size_t values = 0;
    for (const Record& record : records_) {
      const bool is_step =
          record.kind == RecordKind::Step || record.kind == RecordKind::StepAndValue;
      if (const auto number = is_step ? kernel_.site_at(record.offset) : std::nullopt) {
        const TraceSite& site = kernel_.sites()[*number];
        ++events;
        values += (site.uses->guard ? 1 : 0) + input_count(site) + site.value_count();
      }
    }
    history_.events_.reserve(events);
    history_.values_.reserve(values);
  }

  /// Consumes and returns the next record if it has this kind and site, or else returns null.
  const Record* take(RecordKind kind, const TraceSite& site) {
    const Record* record = records_.data();
    if (records_.empty() || record->offset != site.uses->spelling.begin || record->kind != kind) {
      return nullptr;
    }
    records_ = records_.subspan(1);
    return record;
  }

  void follow_calls(const TraceSite& site) {
    const TraceSite* last = history_.size() != 0 && history_.events_.back().is_executed
                                ? &history_.site(history_.size() - 1)
                                : nullptr;
    if (last == nullptr ? frames_.empty() : last->op->flow == Flow::Call) {
      const CallSite* call =
          last != nullptr ? &kernel_.lowered().call_sites[last->op->target] : nullptr;
      if (site.starts_function || frames_.empty()) {
        frames_.push_back({site.function, call});
      }
    } else if (last != nullptr && last->op->flow == Flow::Return) {
      frames_.pop_back();
    }
    // A function may also end without a `ret`.
    while (!frames_.empty() && frames_.back().function != site.function) {
      frames_.pop_back();
    }
    if (frames_.empty()) {
      refuse();
    }
  }

  /// Maps a callee's parameters and results to their addresses in the caller's frame.
  std::uint64_t argument_address(const TraceSite& site) const {
    const Frame& frame = frames_.back();
    const std::uint64_t offset = site.op->offset;
    for (const auto member : {&Signature::parameters, &Signature::results}) {
      const std::vector<FrameRange>& own = frame.function->*member;
      for (std::size_t i = 0;
           frame.call != nullptr && i < std::min(own.size(), (frame.call->*member).size()); ++i) {
        if (offset - own[i].offset < own[i].size) {
          return (frames_.size() - 1) << 40 |
                 ((frame.call->*member)[i].offset + offset - own[i].offset);
        }
      }
    }
    return frames_.size() << 40 | offset;
  }

  TracedValue value_of(const RegisterUse& use) const {
    const auto& registers = frames_.back().registers;
    if (const auto found = registers.find(use.slot); found != registers.end()) {
      return found->second;
    }
    const auto special = specials_.find(use.slot);
    return special != specials_.end() ? TracedValue{special->second}
                                      : TracedValue{.is_known = false};
  }

  void add_event() {
    const Record first = records_.front();
    const auto number = kernel_.site_at(first.offset);
    if (!number || (first.kind != RecordKind::Step && first.kind != RecordKind::StepAndValue)) {
      refuse();
    }
    records_ = records_.subspan(1);
    const TraceSite& site = kernel_.sites()[*number];
    follow_calls(site);
    Event& event = history_.events_.emplace_back(Event{
        .site = *number,
        .occurrence = visits_[*number]++,
        .epoch = epoch_,
        .first_value = static_cast<std::uint32_t>(history_.values_.size()),
        .is_executed = first.kind != RecordKind::Step || first.value != 0 || !site.uses->guard});
    if (site.uses->guard) {
      history_.values_.push_back(value_of(*site.uses->guard));
    }
    if (event.is_executed) {
      add_inputs(site);
      add_address(site, event);
      add_results(site, event, first.kind == RecordKind::StepAndValue ? &first : nullptr);
      epoch_ += site.role == Role::Barrier && !site.has(Modifier::Arrive) ? 1 : 0;
    }
  }

  void add_inputs(const TraceSite& site) {
    const std::size_t begin = history_.values_.size();
    for (const Input& input : site.inputs) {
      history_.values_.push_back(input.use != nullptr ? value_of(*input.use)
                                                      : TracedValue{input.constant});
    }
    if (site.reads_carry()) {
      history_.values_.push_back(carry_);
    }
    if (site.has(Modifier::Cc)) {
      // The carry flag is not recorded, so a hash of the inputs that determine it is used instead.
      carry_ = {.producer = history_.size() - 1};
      for (const TracedValue& input : std::span(history_.values_).subspan(begin)) {
        carry_.bits = carry_.bits * 0x9E3779B97F4A7C15 + input.bits;
      }
    }
  }

  void add_address(const TraceSite& site, Event& event) {
    if (site.passes_argument()) {
      event.space = RecordedSpace::Local;
      event.address = argument_address(site);
    } else if (const Record* record = take(RecordKind::Address, site)) {
      event.space = std::min(record->space, RecordedSpace::Other);
      event.address = record->value;
    }
  }

  void add_results(const TraceSite& site, Event& event, const Record* first) {
    const std::uint32_t index = history_.size() - 1;
    first = first != nullptr ? first : take(RecordKind::Value, site);
    event.is_recorded = first != nullptr;
    const bool is_worked_out = !event.is_recorded && site.role == Role::Compute && evaluate(site);
    for (std::size_t i = 0; i < site.value_count(); ++i) {
      TracedValue value{0, index, static_cast<std::uint16_t>(i)};
      if (const Record* record = i == 0 ? first : take(RecordKind::Value, site)) {
        value.bits = record->value;
      } else if (is_worked_out) {
        value.bits = evaluator_.result(site, i);
      } else {
        value.is_known = false;
      }
      if (site.role == Role::Store) {
        value.bits &= mask_of(site.op->modes.type);
      } else {
        frames_.back().registers[site.uses->writes[i].slot] = value;
      }
      history_.values_.push_back(value);
    }
  }

  bool evaluate(const TraceSite& site) {
    const auto inputs = std::span(history_.values_).last(input_count(site));
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
      evaluator_.set_input(site.inputs[i], 0, inputs[i].bits);
    }
    return evaluator_.run(site) && std::ranges::all_of(inputs, &TracedValue::is_known);
  }

  History& history_;
  const TracedKernel& kernel_;
  std::span<const Record> records_;

  Evaluator& evaluator_;
  std::vector<std::uint32_t> visits_;
  std::unordered_map<Slot, std::uint32_t> specials_;
  std::vector<Frame> frames_;
  TracedValue carry_;
  std::uint32_t epoch_ = 0;
};

History::History(const TracedKernel& kernel, std::span<const Record> records,
                 const ThreadPlace& place, Evaluator& evaluator, SpillArena& arena)
    : kernel_(&kernel), arena_(&arena), events_(&arena), values_(&arena), by_site_(&arena) {
  HistoryBuilder(*this, records, place, evaluator).build();
}

std::span<const TracedValue> History::inputs(std::uint32_t index) const {
  const TraceSite& at = site(index);
  return std::span(values_).subspan(events_[index].first_value + (at.uses->guard ? 1 : 0),
                                    events_[index].is_executed ? input_count(at) : 0);
}

std::span<const TracedValue> History::results(std::uint32_t index) const {
  const std::span<const TracedValue> before = inputs(index);
  return {before.data() + before.size(),
          events_[index].is_executed ? site(index).value_count() : 0};
}

std::uint32_t History::find(std::uint32_t site, std::uint32_t occurrence) const {
  const auto key = [&](std::uint32_t index) {
    return std::pair(event(index).site, events_[index].occurrence);
  };
  if (by_site_.empty()) {
    by_site_.resize(size());
    std::iota(by_site_.begin(), by_site_.end(), 0U);
    std::ranges::sort(by_site_, {}, key);
  }
  const auto found = std::ranges::lower_bound(by_site_, std::pair(site, occurrence), {}, key);
  return found != by_site_.end() && key(*found) == std::pair(site, occurrence) ? *found : no_event;
}

bool History::is_whole() const {
  return size() != 0 && events_.back().is_executed && site(size() - 1).op->flow == Flow::Exit;
}

}  // namespace ptxstep::ptx
