#include "check/cpu/explainer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "base/text.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::size_t max_traced_steps = 64 * kib;
constexpr std::size_t max_shown_steps = 10;
constexpr std::size_t max_explained = 32;

std::vector<std::uint64_t> values_of(const std::vector<RegisterUse>& uses, Warp& warp,
                                     unsigned lane) {
  std::vector<std::uint64_t> values;
  values.reserve(uses.size());
  for (const RegisterUse& use : uses) {
    values.push_back(warp.get_bits(use.slot, lane, lane_width(use.declared)));
  }
  return values;
}

/// The result, without wraparound, of 32-bit offset arithmetic. Call it before the op runs.
std::optional<std::int64_t> exact_result(const InstructionUses& uses, const Op& op, Warp& warp,
                                         unsigned lane) {
  if (uses.end_op != uses.first_op + 1 || uses.writes.size() != 1 ||
      is_float(uses.writes[0].used_as) || width_of(uses.writes[0].used_as) != 4 ||
      uses.has(Modifier::Hi) || uses.has(Modifier::Cc)) {
    return std::nullopt;
  }
  const auto operand = [&](std::size_t i) -> std::int64_t {
    return warp.get<std::int32_t>(op.slots[i], lane);
  };
  if (uses.is(Opcode::Mul, Opcode::Mad)) {
    return operand(1) * operand(2) + (uses.is(Opcode::Mad) ? operand(3) : 0);
  }
  if (uses.is(Opcode::Add, Opcode::Sub)) {
    return operand(1) + (uses.is(Opcode::Add) ? operand(2) : -operand(2));
  }
  if (uses.is(Opcode::Shl) && operand(2) >= 0 && operand(2) < 32) {
    return operand(1) * (std::int64_t{1} << operand(2));
  }
  return std::nullopt;
}

/// For an add that was fused with its multiply, returns the unfused result if it is very different.
std::optional<std::string> unfused_result(const InstructionUses& uses, const Op& op,
                                          const std::vector<std::uint64_t>& reads,
                                          std::uint64_t result) {
  const bool is_fused = (uses.is(Opcode::Add, Opcode::Sub)) && op.slots[3] != 0;
  if (!is_fused || reads.size() != 2 || !is_float(uses.reads[0].used_as)) {
    return std::nullopt;
  }
  const ElementType type = element_type_of(uses.reads[0].used_as).value();
  const double unfused =
      real_value(reads[0], type) + (uses.is(Opcode::Add) ? 1 : -1) * real_value(reads[1], type);
  const double fused = real_value(result, type);
  return std::abs(fused - unfused) > std::abs(fused) / 4 ? std::optional(format_real(unfused, type))
                                                         : std::nullopt;
}

std::string ordinal(std::ptrdiff_t number) {
  constexpr std::array endings{"th", "st", "nd", "rd"};
  const auto last = static_cast<std::size_t>(number % 10);
  return fmt::format("{}{}", number, endings.at(last > 3 || number / 10 % 10 == 1 ? 0 : last));
}

/// Whether the instruction passes an argument or a result between a function and its caller.
bool passes_parameter(const InstructionUses& uses, Category category) {
  return uses.is(category) && uses.has(Space::Parameter) &&
         (!uses.variable || uses.variable->space != Space::Parameter);
}

/// For an instruction that widens 32 bits to 64, returns whether it sign-extends. Else nullopt.
std::optional<bool> widens_with_sign(const InstructionUses& uses) {
  const bool widens = !uses.writes.empty() && !uses.reads.empty() &&
                      width_of(uses.writes[0].used_as) == 8 &&
                      width_of(uses.reads[0].used_as) == 4 && !uses.reads[0].is_address;
  return widens ? std::optional(is_signed(uses.reads[0].used_as)) : std::nullopt;
}

/// Newer compilers load and move floats as plain bits, so only a later use shows what they are.
Type type_to_show(const LoweredKernel& kernel, const RegisterUse& shown) {
  if (type_class(shown.used_as) != TypeClass::Bits) {
    return shown.used_as;
  }
  for (const InstructionUses& uses : kernel.uses) {
    for (const RegisterUse& read : uses.reads) {
      if (read.slot == shown.slot && is_float(read.used_as) &&
          width_of(read.used_as) == width_of(shown.used_as)) {
        return read.used_as;
      }
    }
  }
  return shown.used_as;
}

}  // namespace

Explainer::Explainer(const LoweredKernel& kernel, std::vector<FindingLog::Entry>& entries)
    : kernel_(kernel) {
  for (FindingLog::Entry& entry : entries) {
    if (entry.explain != Explain::Nothing && waiting_.size() < max_explained) {
      waiting_.emplace(entry.subject.tick, &entry);
      traces_[{entry.subject.block, entry.subject.thread}];
    }
  }
  if (has_work()) {
    math_calls_ = find_math_calls(Definitions(kernel));
  }
}

void Explainer::explain_due(const Op& op) {
  for (++tick_; !waiting_.empty() && waiting_.begin()->first <= tick_;
       waiting_.erase(waiting_.begin())) {
    FindingLog::Entry& entry = *waiting_.begin()->second;
    if (op.origin == kernel_.ops[entry.subject.pc].origin) {
      explain(entry, kernel_.uses[op.origin],
              traces_.at({entry.subject.block, entry.subject.thread}));
    }
  }
  if (waiting_.empty()) {
    throw Done();
  }
}

void Explainer::reach(const Op& op, Warp& /*warp*/, LaneMask /*lanes*/) { explain_due(op); }

void Explainer::execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) {
  const Op& last = ops.back();
  explain_due(last);
  const std::uint32_t block = block_number(*warp.block);
  const auto first = traces_.lower_bound({block, warp.index * warp_size});
  const auto end = traces_.lower_bound({block, (warp.index + 1) * warp_size});
  const InstructionUses& uses = kernel_.uses[last.origin];
  const bool passes_value = passes_parameter(uses, Category::Store);
  const LaneMask on = uses.writes.empty() && !passes_value
                          ? 0
                          : lanes & (warp.predicate(last.guard) ^ last.guard_flip);
  for (auto& [thread, trace] : std::ranges::subrange(first, end)) {
    if (const unsigned lane = thread.second % warp_size; (on >> lane & 1U) != 0) {
      trace.push_back({last.origin,
                       values_of(uses.reads, warp, lane),
                       {},
                       exact_result(uses, last, warp, lane)});
    }
  }
  run_ops(ops, warp, lanes);
  for (auto& [thread, trace] : std::ranges::subrange(first, end)) {
    if (const unsigned lane = thread.second % warp_size; (on >> lane & 1U) != 0) {
      trace.back().writes =
          passes_value
              ? std::vector{warp.get_bits(last.slots[1], lane, lane_width(last.modes.type))}
              : values_of(uses.writes, warp, lane);
    }
    if (trace.size() > max_traced_steps) {
      trace.pop_front();
    }
  }
}

Step Explainer::step_of(const Traced& traced, const Finding& finding) const {
  const InstructionUses& uses = kernel_.uses[traced.instruction];
  const Origin& origin = kernel_.origins[traced.instruction];
  Step step{origin.ptx_line, origin.line != 0 ? std::optional(origin.line) : std::nullopt,
            uses.text};
  if (const auto file = kernel_.source_files.find(origin.file);
      step.line && file != kernel_.source_files.end() && file->second != finding.file) {
    step.file = file->second;
  }
  for (std::size_t i = 0; i < std::min<std::size_t>(traced.reads.size(), 4); ++i) {
    step.operands.push_back(format_bits(traced.reads[i], type_to_show(kernel_, uses.reads[i])));
  }
  for (std::size_t i = 0; i < std::min<std::size_t>(traced.writes.size(), 4); ++i) {
    const bool is_signed_product = uses.has(Modifier::Wide) && is_signed(uses.first_type.value());
    const Type type = type_to_show(kernel_, uses.writes[i]);
    step.result +=
        (i == 0 ? "" : ", ") +
        format_bits(traced.writes[i], is_signed_product && type == Type::U64 ? Type::S64 : type);
  }
  return step;
}

std::string Explainer::likely_cause(Finding& finding, const Traced& traced,
                                    std::optional<bool> is_signed_offset) const {
  const InstructionUses& uses = kernel_.uses[traced.instruction];
  const auto place = [&] {
    const Step step = step_of(traced, finding);
    return name_place({.file = step.file, .line = step.line, .ptx_line = step.ptx_line});
  };
  if (finding.kind == FindingKind::OutOfBounds && traced.exact && is_signed_offset) {
    const auto bits = static_cast<std::uint32_t>(traced.writes[0]);
    const std::int64_t kept =
        *is_signed_offset ? std::int64_t{static_cast<std::int32_t>(bits)} : bits;
    if (kept != *traced.exact) {
      std::string note = fmt::format("{} became {} in 32 bits", *traced.exact, kept);
      finding.message +=
          fmt::format("; {}, at the {} of {}", note,
                      uses.is(Opcode::Mul, Opcode::Mad) ? "multiply" : uses.mnemonic, place());
      return note;
    }
  }
  const auto unfused =
      unfused_result(uses, kernel_.ops[uses.end_op - 1], traced.reads, traced.writes[0]);
  if (finding.kind == FindingKind::Nan && unfused) {
    finding.message += fmt::format(
        "; the sum at {} is fused with its multiply, as a compiler may do, and is {} instead of "
        "{}: --fmad=false prevents that",
        place(), step_of(traced, finding).result, *unfused);
    return "unfused it is " + *unfused;
  }
  return {};
}

/// For an accumulator that overflows, adds to the message how many steps it had taken.
void Explainer::count_repeats(Finding& finding, const InstructionUses& at,
                              const Trace& trace) const {
  // Fewer repeats may come from a single expression or a math function, rather than a loop.
  constexpr std::ptrdiff_t min_repeats = 16;
  const Origin& place = kernel_.origins[kernel_.ops[at.first_op].origin];
  if (finding.kind != FindingKind::Nan ||
      !at.is(Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Fma) || place.line == 0 ||
      place.in_toolkit || trace.size() == max_traced_steps || math_calls_.contains(&at)) {
    return;
  }
  const std::ptrdiff_t count = 1 + std::ranges::count_if(trace, [&](const Traced& traced) {
                                 const Origin& origin = kernel_.origins[traced.instruction];
                                 const InstructionUses& uses = kernel_.uses[traced.instruction];
                                 return origin.line == place.line && origin.file == place.file &&
                                        uses.opcode == at.opcode && uses.modifiers == at.modifiers;
                               });
  if (count >= min_repeats) {
    finding.message +=
        fmt::format("; it is the thread's {} {} on that line", ordinal(count), at.mnemonic);
  }
}

bool Explainer::Wanted::take(const Traced& traced, const InstructionUses& uses) {
  const bool is_passed =
      passes_parameter(uses, Category::Store) && passed.erase(traced.writes[0]) != 0;
  const auto written = std::ranges::count_if(
      uses.writes, [&](const RegisterUse& use) { return registers.erase(use.slot) != 0; });
  if (!is_passed && written == 0) {
    return false;
  }
  for (const RegisterUse& use : uses.reads) {
    if (!use.is_address) {
      registers.insert(use.slot);
    }
  }
  if (passes_parameter(uses, Category::Load)) {
    passed.insert(traced.writes[0]);
  }
  return !is_passed;
}

Explainer::Wanted Explainer::operands_of(const FindingLog::Entry& entry,
                                         const InstructionUses& at) const {
  Wanted wanted;
  if (const auto call = math_calls_.find(&at);
      call != math_calls_.end() && entry.finding.kind == FindingKind::Nan) {
    for (const MathCall::Argument& argument : call->second.arguments) {
      wanted.registers.insert(argument.slot);
    }
    return wanted;
  }
  for (const RegisterUse& use : at.reads) {
    if (use.is_address == (entry.explain == Explain::Addresses)) {
      wanted.registers.insert(use.slot);
    }
  }
  if (at.guard && entry.explain == Explain::Values && at.writes.empty()) {
    wanted.registers.insert(at.guard->slot);
  }
  return wanted;
}

/// Walks back through the steps that computed the operands, as far as loads. For an instruction in
/// a loop, it shows the last execution and any execution that is a likely cause.
void Explainer::explain(FindingLog::Entry& entry, const InstructionUses& at,
                        const Trace& trace) const {
  count_repeats(entry.finding, at, trace);
  Wanted wanted = operands_of(entry, at);
  std::vector<Step>& steps = entry.finding.steps;
  std::set<std::uint32_t> shown;
  std::optional<bool> is_signed_offset;
  bool has_cause = false;
  for (auto traced = trace.rbegin(); traced != trace.rend() && !wanted.is_empty(); ++traced) {
    const InstructionUses& uses = kernel_.uses[traced->instruction];
    if (!wanted.take(*traced, uses)) {
      continue;
    }
    is_signed_offset = widens_with_sign(uses) ? widens_with_sign(uses) : is_signed_offset;
    const std::string note =
        has_cause ? "" : likely_cause(entry.finding, *traced, is_signed_offset);
    has_cause = has_cause || !note.empty();
    const bool is_new = !uses.is(Opcode::Cvta) && shown.insert(traced->instruction).second;
    if ((is_new && steps.size() < max_shown_steps) || !note.empty()) {
      steps.push_back(step_of(*traced, entry.finding));
      steps.back().note = note;
    }
  }
  std::ranges::reverse(steps);
}

}  // namespace ptxstep::ptx
