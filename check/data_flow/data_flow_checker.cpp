// The part of DataFlowChecker that propagates tags from register to register.

#include "check/data_flow/data_flow_checker.hpp"

#include <algorithm>

#include "check/unwritten/undefined_results.hpp"
#include "ptx/warp/shuffle.hpp"

namespace ptxstep::ptx {
namespace {

bool has_uniform_sources(const Execution& execution) {
  return std::ranges::all_of(execution.rule->sources, [&](const ShadowedRegister& source) {
    return execution.shadows->common(source.index, execution.lanes).has_value();
  });
}

Tag any_non_finite_among_sources(const Execution& execution) {
  for (std::size_t i = 0; i < execution.rule->sources.size(); ++i) {
    for (const unsigned lane : Lanes(execution.shadows->tagged(execution.rule->sources[i].index))) {
      if (const Tag tag = execution.source_tag(i, lane); tag.kind() == Tag::Kind::NonFinite) {
        return tag;
      }
    }
  }
  return {};
}

Tag passed_on_tag(const Execution& execution, const ShadowedRegister& result, unsigned lane) {
  const Tag pointer =
      execution.rule->results.size() == 1 ? Bounds::tag_for_result(execution, lane) : Tag();
  return pointer ? pointer : NonFiniteOrigins::tag_for_move(execution, result, lane);
}

}  // namespace

DataFlowChecker::DataFlowChecker(Context& context)
    : context_(context),
      source_(context.launch.values),
      rules_(source_ != nullptr ? &source_->rules : nullptr),
      instruction_rules_(rules_ != nullptr ? rules_->all() : std::span<const Rule>()),
      bounds_(context),
      unwritten_(context),
      non_finite_(context) {
  for (const DeclaredBuffer& buffer : context.launch.buffers) {
    buffers_.all()[buffer.address].reset(buffer.unwritten);
  }
}

void DataFlowChecker::on(const BlockStart& start) {
  if (rules_ == nullptr) {
    return;
  }
  Block& block = blocks_.start(start.resident);
  execution_.registers = {};
  block.shared.reset(start.tensor_memory.is_empty()
                         ? std::vector{start.shared}
                         : std::vector{start.shared, start.tensor_memory});
  block.warps.resize(warp_count_of(start));
  for (WarpShadow& warp : block.warps) {
    warp.registers.reset(rules_->register_count(), rules_->preset_count());
    for (std::vector<Tag>& stack : warp.stacks) {
      stack.clear();
    }
  }
}

[[gnu::noinline]] void DataFlowChecker::require_written(const WarpStep& step, LaneMask lanes,
                                                        const ShadowedRegister& used,
                                                        std::string_view effect, Explain explain) {
  const ShadowRegisters& shadows = shadow_of(step).registers;
  for (const unsigned lane : Lanes(lanes & shadows.unwritten(used.index))) {
    const ThreadStep thread = step.of_lane(lane);
    unwritten_.report_use(unwritten_.read_register(thread, used, shadows.at(used.index, lane)),
                          thread, effect, explain);
  }
}

void DataFlowChecker::check_guard(const WarpStep& step, RegisterFile registers,
                                  const ShadowedRegister& guard) {
  const ShadowRegisters& shadows = shadow_of(step).registers;
  for (const unsigned lane : Lanes(step.lanes & shadows.unwritten(guard.index))) {
    const ThreadStep thread = step.of_lane(lane);
    const Tag tag = unwritten_.read_register(thread, guard, shadows.at(guard.index, lane));
    unwritten_.report_branch(tag, thread);
    const Forcing* forcing = source_->forcing;
    if (forcing != nullptr && forcing->reads.contains(unwritten_.key_of(tag).value_or(ReadKey{}))) {
      registers.set_predicate(guard.slot, 1U << lane, forcing->value ? all_lanes : 0);
    }
  }
}

void DataFlowChecker::on(const GuardTest& test) {
  if (const auto& guard = rules_->of(rules_->kernel().ops[test.step.pc]).guard) {
    check_guard(test.step, test.registers, *guard);
  }
}

void DataFlowChecker::on(const ControlTransfer& transfer) {
  const WarpStep& step = transfer.step;
  const Op& op = rules_->kernel().ops[step.pc];
  const Rule& rule = rules_->of(op);
  if (rule.guard) {
    check_guard(step, transfer.registers, *rule.guard);
  }
  const LaneMask lanes = step.lanes & (transfer.registers.predicate(op.guard) ^ op.guard_flip);
  for (const ShadowedRegister& source : rule.sources) {
    if (op.flow != Flow::Call || source.slot == op.slots[0]) {
      require_written(step, lanes, source, "decides where the thread goes", Explain::Values);
    }
  }
  for (const ShadowedRegister& result : rule.results) {
    shadow_of(step).registers.clear(result.index, lanes);
  }
}

[[gnu::noinline]] void DataFlowChecker::end_instruction() {
  if (shortcut_ == Shortcut::Kind::None) {
    after(execution_);
  } else if (execution_.rule->is_plain_load) {
    commit(execution_);
  } else {
    tag_non_finite(execution_);
  }
}

void DataFlowChecker::on(const RegisterRestore& restore) {
  // The caller's registers are restored without their tags.
  if (const auto index = rules_->index_of(restore.slot)) {
    shadow_of(restore.step).registers.clear(*index, restore.step.lanes);
  }
}

void DataFlowChecker::tag_non_finite(const Execution& execution) {
  const ShadowedRegister& result = execution.rule->results.front();
  const LaneMask not_finite = NonFiniteOrigins::lanes_of(execution, result);
  if (not_finite == 0) {
    return;
  }
  for (const unsigned lane : Lanes(not_finite & ~NonFiniteOrigins::lanes_passed_on(execution))) {
    stage(0, 1U << lane,
          non_finite_.tag_for_arithmetic(execution, execution.value_of(result, lane), lane, {}));
  }
  commit(execution);
}

[[gnu::noinline]] void DataFlowChecker::before(Execution& execution) {
  const Rule& rule = *execution.rule;
  const ShadowRegisters& shadows = *execution.shadows;
  for (const ShadowedRegister& address : rule.addresses) {
    if ((shadows.unwritten(address.index) & execution.lanes) != 0) {
      require_written(*execution.step, execution.lanes, address, "decides an address",
                      Explain::Addresses);
    }
  }
  if (rule.uses->is(Category::Fill) && !rule.sources.empty()) {
    require_written(*execution.step, execution.lanes, rule.sources.front(), "decides a size",
                    Explain::Values);
  }
  tagged_lanes_ = 0;
  unwritten_lanes_ = 0;
  for (const ShadowedRegister& source : rule.sources) {
    tagged_lanes_ |= shadows.tagged(source.index) & execution.lanes;
    unwritten_lanes_ |= shadows.unwritten(source.index) & execution.lanes;
  }
  undefined_lanes_ = rule.may_divide_by_zero ? lanes_dividing_by_zero(execution) : 0;
  divides_by_zero_ = undefined_lanes_ != 0;
  if (rule.source.is_signed_arithmetic && !divides_by_zero_) {
    undefined_lanes_ = lanes_overflowing(execution);
  }
  if (rule.overwrites_source && (rule.arithmetic || rule.source.array ||
                                 rule.math_call != nullptr || rule.kind == Rule::Kind::Shuffle ||
                                 (tagged_lanes_ != 0 && rule.pointers == Rule::Pointers::Near))) {
    execution.keep_sources();
  }
  // What a matrix instruction reads from memory is not known until it runs.
  is_probe_ready_ =
      rule.can_be_probed && (unwritten_lanes_ != 0 || rule.kind == Rule::Kind::Matrix);
  if (is_probe_ready_) {
    probe_.begin(execution);
  }
  loaded_unwritten_ = {};
  loaded_non_finite_ = {};
  lane_accesses_.clear();
  copies_.clear();
}

void DataFlowChecker::stage(std::size_t result, LaneMask lanes, Tag tag) {
  if (!tag) {
    return;
  }
  if (!staged_.empty() && staged_.back().result == result && staged_.back().tag == tag) {
    staged_.back().lanes |= lanes;
  } else {
    staged_.push_back({result, lanes, tag});
  }
}

void DataFlowChecker::commit(const Execution& execution) {
  const std::vector<ShadowedRegister>& results = execution.rule->results;
  for (const ShadowedRegister& result : results) {
    execution.shadows->clear(result.index, execution.lanes);
  }
  for (const Staged& staged : staged_) {
    execution.shadows->set(results[staged.result].index, staged.lanes, staged.tag);
  }
  staged_.clear();
}

[[gnu::noinline]] void DataFlowChecker::after(const Execution& execution) {
  switch (execution.rule->kind) {
    case Rule::Kind::Compute:
    case Rule::Kind::Matrix:
      after_computation(execution);
      break;
    case Rule::Kind::Shuffle:
      after_shuffle(execution);
      break;
    case Rule::Kind::Collective:
      after_collective(execution);
      break;
    case Rule::Kind::Atomic:
      after_atomic(execution);
      break;
    case Rule::Kind::Other:
      after_stores(execution, {});
      break;
    default:
      break;
  }
  if (execution.rule->math_call != nullptr) {
    after_math_call(execution);
  }
  if (undefined_lanes_ != 0) {
    stage_undefined_results(execution);
  }
  commit(execution);
}

void DataFlowChecker::stage_undefined_results(const Execution& execution) {
  const FindingKind kind = divides_by_zero_ ? FindingKind::Arithmetic : FindingKind::Overflow;
  const std::string cause =
      fmt::format("{} {}", execution.rule->uses->form,
                  divides_by_zero_ ? "divides by zero" : "overflows a signed integer");
  for (const unsigned lane : Lanes(undefined_lanes_ & ~unwritten_lanes_)) {
    const Tag tag = unwritten_.compute_undefined(execution.thread(lane), kind, cause);
    stage(0, 1U << lane, tag.with_unwritten_bytes(execution.rule->results.front().all_bytes()));
  }
}

void DataFlowChecker::after_math_call(const Execution& execution) {
  LaneMask lanes = NonFiniteOrigins::lanes_of_call(execution);
  for (const Staged& staged : staged_) {
    lanes &= staged.tag.unwritten_bytes() != 0 ? ~staged.lanes : all_lanes;
  }
  for (const unsigned lane : Lanes(lanes)) {
    if (const std::optional<Tag> tag = non_finite_.tag_for_call(execution, lane)) {
      staged_.push_back({0, 1U << lane, *tag});
    }
  }
}

Tag DataFlowChecker::unwritten_source(const Execution& execution, std::size_t source,
                                      unsigned lane) {
  const Tag tag = execution.source_tag(source, lane);
  return tag.unwritten_bytes() == 0
             ? Tag()
             : unwritten_.read_register(execution.thread(lane), execution.rule->sources[source],
                                        tag);
}

Tag DataFlowChecker::first_unwritten_source(const Execution& execution, unsigned lane) {
  // Prefer a source that has a recorded read: it says more than a register that was never set.
  Tag earliest;
  std::optional<std::size_t> chosen;
  for (std::size_t i = 0; i < execution.rule->sources.size(); ++i) {
    const Tag tag = execution.source_tag(i, lane);
    if (tag.unwritten_origin() != 0 && (!earliest || tag.number() < earliest.number())) {
      earliest = tag;
    }
    chosen = chosen || tag.unwritten_bytes() == 0 ? chosen : i;
  }
  return chosen && !earliest ? unwritten_source(execution, *chosen, lane) : earliest;
}

void DataFlowChecker::after_computation(const Execution& execution) {
  const Rule& rule = *execution.rule;
  const bool is_matrix = rule.kind == Rule::Kind::Matrix;
  const Tag moved = is_matrix && !loaded_non_finite_ ? any_non_finite_among_sources(execution)
                                                     : loaded_non_finite_;
  for (std::size_t i = 0; i < rule.results.size(); ++i) {
    const ShadowedRegister& result = rule.results[i];
    const LaneMask tagged = tagged_lanes_ & ~unwritten_lanes_;
    if (rule.arithmetic) {
      for (const unsigned lane : Lanes(NonFiniteOrigins::lanes_of(execution, result))) {
        stage(i, 1U << lane,
              non_finite_.tag_for_arithmetic(execution, execution.value_of(result, lane), lane,
                                             moved));
      }
    } else if (is_matrix) {
      stage(i, execution.lanes, moved);
    } else if (rule.uses->variable && execution.lanes != 0) {
      stage(i, execution.lanes, bounds_.tag_for_variable(execution));
    } else if (rule.source.array) {
      for (const unsigned lane : Lanes(tagged)) {
        stage(i, 1U << lane,
              bounds_.narrow(execution, lane, passed_on_tag(execution, result, lane)));
      }
    } else if (tagged != 0 && rule.pointers != Rule::Pointers::Near &&
               has_uniform_sources(execution)) {
      stage(i, tagged, passed_on_tag(execution, result, first_lane(tagged)));
    } else if (result.width != 0) {
      for (const unsigned lane : Lanes(tagged)) {
        stage(i, 1U << lane, passed_on_tag(execution, result, lane));
      }
    }
  }
  if (unwritten_lanes_ != 0 || loaded_unwritten_) {
    add_unwritten_results(execution);
  } else if (is_matrix) {
    after_stores(execution, moved);
  }
}

void DataFlowChecker::add_unwritten_results(const Execution& execution) {
  const Rule& rule = *execution.rule;
  const bool is_matrix = rule.kind == Rule::Kind::Matrix;
  if (is_probe_ready_) {
    probe_.run(execution, source_->run_again);
  }
  Tag origin = loaded_unwritten_;
  if (is_matrix && !origin) {
    origin = first_unwritten_source(execution, first_lane(unwritten_lanes_));
  }
  for (std::size_t i = 0; i < rule.results.size(); ++i) {
    const ShadowedRegister& result = rule.results[i];
    for (const unsigned lane : Lanes(is_matrix ? execution.lanes : unwritten_lanes_)) {
      const std::uint32_t bytes =
          (is_probe_ready_ ? probe_.dependent_bytes(i, lane) : result.all_bytes()) &
          ~std::uint32_t{rule.piece.bytes_with_fields};
      if (bytes != 0) {
        const Tag tag = is_matrix ? origin : first_unwritten_source(execution, lane);
        unwritten_.note_use(tag, rule);
        stage(i, 1U << lane, tag.with_unwritten_bytes(bytes));
      } else if (rule.selects) {
        stage(i, 1U << lane, passed_on_tag(execution, result, lane));
      }
    }
  }
  add_unwritten_stores(origin);
}

void DataFlowChecker::add_unwritten_stores(Tag origin) {
  std::size_t place = 0;
  for (const LaneAccess& access : lane_accesses_) {
    for (std::size_t at = 0; access.writes && is_probe_ready_ && at < access.bytes.size(); ++at) {
      access.tags.write(access.lane, access.offset + at, 1,
                        probe_.is_dependent(place++) ? origin.with_unwritten_bytes(1) : Tag());
    }
  }
}

void DataFlowChecker::after_shuffle(const Execution& execution) {
  const Op& op = execution.op();
  const std::vector<ShadowedRegister>& sources = execution.rule->sources;
  const auto offered = std::ranges::find(sources, op.slots[1], &ShadowedRegister::slot);
  const auto value =
      std::ranges::find(execution.rule->results, op.slots[2], &ShadowedRegister::slot);
  const bool is_plain = collective_.participants == all_lanes && execution.lanes == all_lanes &&
                        collective_.masks.front() == all_lanes && tagged_lanes_ == 0;
  if (value == execution.rule->results.end() || is_plain) {
    return;
  }
  const auto operand = [&](Slot slot, unsigned lane) {
    const auto found = std::ranges::find(sources, slot, &ShadowedRegister::slot);
    return found == sources.end() ? execution.registers.get<std::uint32_t>(slot, lane)
                                  : static_cast<std::uint32_t>(execution.source(
                                        static_cast<std::size_t>(found - sources.begin()), lane));
  };
  const auto result = static_cast<std::size_t>(value - execution.rule->results.begin());
  for (const unsigned lane : Lanes(execution.lanes)) {
    const unsigned from = shuffle_source(op.modes.variant_as<ShuffleMode>(), lane,
                                         operand(op.slots[4], lane), operand(op.slots[5], lane))
                              .lane;
    if (((collective_.masks[lane] & collective_.participants) >> from & 1U) == 0) {
      stage(result, 1U << lane, unwritten_.read_absent_lane(execution.thread(lane), from));
    } else if (offered != sources.end() && (execution.lanes >> from & 1U) != 0) {
      const auto source = static_cast<std::size_t>(offered - sources.begin());
      const Tag unwritten = unwritten_source(execution, source, from);
      stage(result, 1U << lane, unwritten ? unwritten : execution.source_tag(source, from));
    }
  }
}

void DataFlowChecker::after_collective(const Execution& execution) {
  for (const unsigned lane : Lanes(unwritten_lanes_ != 0 ? execution.lanes : 0)) {
    const LaneMask unwritten = unwritten_lanes_ & collective_.masks[lane];
    for (std::size_t i = 0; unwritten != 0 && i < execution.rule->results.size(); ++i) {
      std::uint32_t bytes = execution.rule->results[i].all_bytes();
      // Each byte of a ballot depends on eight lanes.
      for (const unsigned byte : Lanes(execution.rule->has(Modifier::Ballot) ? bytes : 0)) {
        bytes &= (unwritten >> (8 * byte) & 0xFFU) == 0 ? ~(1U << byte) : bytes;
      }
      stage(i, 1U << lane,
            first_unwritten_source(execution, first_lane(unwritten)).with_unwritten_bytes(bytes));
    }
  }
}

}  // namespace ptxstep::ptx
