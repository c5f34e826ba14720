// Finds the special cases of math functions that were inlined.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/text.hpp"
#include "check/rules/math_calls.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep::ptx {
namespace {

/// No math library function has more instructions than this.
constexpr std::ptrdiff_t longest_function = 600;
constexpr std::size_t min_polynomial_steps = 3;
/// The minimum for a function that has no polynomial, such as fmod.
constexpr std::size_t min_function_steps = 16;

/// An infinity or a NaN among an instruction's operands.
struct SpecialConstant {
  std::uint64_t bits = 0;
  ElementType type = ElementType::F32;
  bool is_upper_half = false;
  std::size_t operand = 0;

  double value() const { return real_value(is_upper_half ? bits << 32 : bits, type); }
  /// The math library's NaN has different bits from the NAN of math.h.
  bool is_librarys_nan() const { return bits == 0x7FFF'FFFF || bits == 0xFFF8'0000'0000'0000; }
};

std::optional<SpecialConstant> special_constant_of(const Definitions& definitions,
                                                   const InstructionUses& uses) {
  const Opcode opcode = uses.opcode;
  const bool sets_exponent = is_among(opcode, {Opcode::Or, Opcode::Xor}) && uses.has(Type::B32);
  const bool has_real = contains(uses.text, ".f32") || contains(uses.text, ".f64") ||
                        contains(to_lower(uses.text), " 0f") ||
                        contains(to_lower(uses.text), " 0d");
  if (uses.writes.size() != 1 || uses.variable || contains(uses.text, "{") ||
      !(sets_exponent || (has_real && is_among(opcode, {Opcode::Mov, Opcode::Selp, Opcode::Add,
                                                        Opcode::Mul, Opcode::Fma})))) {
    return std::nullopt;
  }
  const std::uint32_t width = width_of(uses.writes[0].used_as);
  for (std::size_t i = 1; i <= (opcode == Opcode::Mov ? 1U : 2U) && width >= 4; ++i) {
    const auto bits = definitions.constant_in(uses, definitions.op_of(uses).slots[i], width);
    const bool is_upper_half = sets_exponent && bits == 0x7FF0'0000U;
    const SpecialConstant constant{
        bits.value_or(0), width == 8 || is_upper_half ? ElementType::F64 : ElementType::F32,
        is_upper_half, i};
    if (std::isinf(constant.value()) ? constant.value() > 0 || opcode == Opcode::Selp
                                     : constant.is_librarys_nan() && !sets_exponent) {
      return constant;
    }
  }
  return std::nullopt;
}

/// Decides whether an instruction with a special constant is part of an inlined math function.
class SpecialCase {
 public:
  SpecialCase(const Definitions& definitions, const MathCalls& calls, const InstructionUses& at,
              const SpecialConstant& constant)
      : definitions_(definitions), calls_(calls), at_(at), constant_(constant) {}

  std::optional<MathCall> as_call() const;

 private:
  /// A backward slice: the registers and instructions that some values depend on.
  struct Slice {
    std::set<Slot> slots;
    std::vector<const InstructionUses*> steps;
  };

  std::vector<Slot> merged_registers() const;
  Slice slice_of(std::vector<Slot> pending) const;
  std::vector<Slot> inputs_of(const InstructionUses& uses) const;
  bool is_horner_step(const InstructionUses& uses) const;
  bool is_on_this_line(const InstructionUses& uses) const;
  std::vector<const InstructionUses*> polynomials_in(const Slice& slice) const;
  const Op* decision_for(const Op& decided) const;
  std::vector<RegisterUse> tested_registers() const;
  bool is_input(Slot slot, const Slice& whole, const Slice& inputs) const;
  std::vector<RegisterUse> tested_by(Slot predicate) const;
  const RegisterUse* unprepared(const RegisterUse& use) const;
  std::optional<MathCall::Argument> argument_behind(const RegisterUse& tested) const;

  const Definitions& definitions_;
  const MathCalls& calls_;
  const InstructionUses& at_;
  SpecialConstant constant_;
};

/// Returns the instruction's result register, and the registers that it is soon copied or selected
/// into. The library's NaN is followed through arithmetic too.
std::vector<Slot> SpecialCase::merged_registers() const {
  const bool is_nan = constant_.is_librarys_nan();
  const int max_followed = is_nan ? 64 : 12;
  std::vector<Slot> merged{at_.writes[0].slot};
  const std::span<const InstructionUses> rest(&at_,
                                              std::to_address(definitions_.kernel.uses.end()));
  for (const InstructionUses& uses : rest | std::views::take(max_followed)) {
    const auto is_merged = [&](const RegisterUse& use) {
      return std::ranges::count(merged, use.slot) != 0;
    };
    const bool passes_on = uses.is(Opcode::Mov, Opcode::Selp, Opcode::And) ||
                           (is_nan && uses.is(Opcode::Mul, Opcode::Fma) && is_on_this_line(uses));
    if (passes_on && uses.writes.size() == 1 && std::ranges::any_of(uses.reads, is_merged)) {
      merged.push_back(uses.writes[0].slot);
    }
  }
  return merged;
}

std::vector<Slot> SpecialCase::inputs_of(const InstructionUses& uses) const {
  std::vector<Slot> inputs;
  if (const auto call = calls_.find(&uses); call != calls_.end()) {
    for (const MathCall::Argument& argument : call->second.arguments) {
      inputs.push_back(argument.slot);
    }
  }
  for (const RegisterUse& use : uses.reads) {
    if (!use.is_address && use.declared != Type::Pred) {
      inputs.push_back(use.slot);
    }
  }
  return inputs;
}

SpecialCase::Slice SpecialCase::slice_of(std::vector<Slot> pending) const {
  Slice slice;
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (!slice.slots.insert(slot).second) {
      continue;
    }
    for (const InstructionUses* writer : definitions_.writers_of(slot)) {
      if (std::abs(writer - &at_) < longest_function) {
        slice.steps.push_back(writer);
        std::ranges::copy(inputs_of(*writer), std::back_inserter(pending));
      }
    }
  }
  return slice;
}

/// A step of Horner's method: the running sum times the variable, plus a coefficient.
bool SpecialCase::is_horner_step(const InstructionUses& uses) const {
  if (!uses.is(Opcode::Fma)) {
    return false;
  }
  const Op& op = definitions_.op_of(uses);
  const auto is_sum = [&](Slot slot) {
    const InstructionUses* writer = definitions_.only_writer_of(slot);
    return writer != nullptr && writer->is(Opcode::Fma);
  };
  return (is_sum(op.slots[1]) || is_sum(op.slots[2])) &&
         definitions_.constant_in(uses, op.slots[3], 4);
}

bool SpecialCase::is_on_this_line(const InstructionUses& uses) const {
  const Origin& here = definitions_.origin_of(at_);
  const Origin& there = definitions_.origin_of(uses);
  return here.line == 0 || (here.line == there.line && here.file == there.file);
}

/// Returns the steps that identify a slice as math library code, or nothing if it is not.
std::vector<const InstructionUses*> SpecialCase::polynomials_in(const Slice& slice) const {
  std::vector<const InstructionUses*> own;
  std::vector<const InstructionUses*> found;
  bool has_internal_call = false;
  for (const InstructionUses* step : slice.steps) {
    if (!is_on_this_line(*step)) {
      continue;
    }
    const auto call = calls_.find(step);
    const bool is_internal_call = call != calls_.end() && call->second.name.empty();
    has_internal_call = has_internal_call || is_internal_call;
    if (is_internal_call || is_horner_step(*step)) {
      found.push_back(step);
    }
    if (step->is(Opcode::Fma, Opcode::Selp, Opcode::Shl, Opcode::Shr, Opcode::And, Opcode::Or,
                 Opcode::Mov)) {
      own.push_back(step);
    }
  }
  if (has_internal_call || found.size() >= min_polynomial_steps) {
    return found;
  }
  return constant_.is_librarys_nan() && own.size() >= min_function_steps ? own : decltype(own){};
}

/// Returns the nearby branch that leads to an op, or that a constant was hoisted above, or null.
const Op* SpecialCase::decision_for(const Op& decided) const {
  const LoweredKernel& kernel = definitions_.kernel;
  const std::ptrdiff_t place = &decided - kernel.ops.data();
  const auto first = kernel.ops.begin() + std::max<std::ptrdiff_t>(place - longest_function, 1);
  const auto end = kernel.ops.begin() + std::min(place + longest_function, std::ssize(kernel.ops));
  const auto is_move = [&](const Op& op) {
    return op.flow == Flow::Next && kernel.uses[op.origin].is(Opcode::Mov);
  };
  const auto is_decision = [](const Op& op) {
    return op.flow == Flow::Branch && op.guard != true_slot;
  };
  auto start = kernel.ops.begin() + place;
  if (const auto next = std::find_if_not(start, end, is_move);
      next != start && next != end && is_decision(*next)) {
    return &*next;
  }
  while (start >= first && start[-1].flow == Flow::Next) {
    --start;
  }
  if (start >= first && is_decision(start[-1])) {
    return &start[-1];
  }
  for (auto op = first; op < end; ++op) {
    const Op& decision = is_decision(*op) ? *op : op[-1];
    if (op->flow == Flow::Branch && op->target == start - kernel.ops.begin() &&
        is_decision(decision)) {
      return &decision;
    }
  }
  return nullptr;
}

/// The registers that were compared to make a predicate.
std::vector<RegisterUse> SpecialCase::tested_by(Slot predicate) const {
  constexpr std::size_t max_predicates = 8;
  std::vector<RegisterUse> tested;
  std::vector<Slot> predicates{predicate};
  for (std::size_t i = 0; i < std::min(predicates.size(), max_predicates); ++i) {
    const InstructionUses* writer = definitions_.only_writer_of(predicates[i]);
    if (writer == nullptr) {
      continue;
    }
    // -inf is usually a user's mask. The library selects it only for the logarithm of zero.
    const bool tests_zero =
        writer->has(Modifier::Eq) && writer->reads.size() == 1 &&
        definitions_.constant_in(*writer, definitions_.op_of(*writer).slots[2], 4) == 0U;
    for (const RegisterUse& use : writer->reads) {
      if (use.declared == Type::Pred) {
        predicates.push_back(use.slot);
      } else if (tests_zero || !(constant_.value() < 0)) {
        tested.push_back(use);
      }
    }
  }
  return tested;
}

/// Undoes one step by which a function prepares its argument for a test. Null if there is none.
const RegisterUse* SpecialCase::unprepared(const RegisterUse& use) const {
  const auto only_input = [](const InstructionUses* uses, Opcode opcode) {
    return uses != nullptr && uses->is(opcode) && uses->reads.size() == 1 ? uses->reads.data()
                                                                          : nullptr;
  };
  const auto writers = definitions_.writers_of(use.slot);
  // A tiny argument is scaled up, by a select or on a path of its own.
  if (writers.size() == 2) {
    for (std::size_t i = 0; i < 2; ++i) {
      const RegisterUse* scaled = only_input(writers[i], Opcode::Mul);
      const RegisterUse* plain = only_input(writers[1 - i], Opcode::Mov);
      if (scaled != nullptr && plain != nullptr && scaled->slot == plain->slot) {
        return plain;
      }
    }
  }
  if (writers.size() != 1) {
    return nullptr;
  }
  const InstructionUses& writer = *writers[0];
  if (writer.is(Opcode::Selp) && writer.reads.size() == 3) {
    const RegisterUse* scaled =
        only_input(definitions_.only_writer_of(writer.reads[0].slot), Opcode::Mul);
    return scaled != nullptr && scaled->slot == writer.reads[1].slot ? scaled : nullptr;
  }
  const bool keeps_value =
      writer.is(Opcode::Mov) || (writer.is(Opcode::Abs) && !at_.is(Opcode::Add)) ||
      (writer.is(Opcode::Cvt) && (writer.has(Modifier::Rmi) || writer.has(Modifier::Rzi)));
  return keeps_value ? only_input(&writer, writer.opcode) : nullptr;
}

std::optional<MathCall::Argument> SpecialCase::argument_behind(const RegisterUse& tested) const {
  constexpr int max_steps = 6;
  std::optional<MathCall::Argument> argument;
  const RegisterUse* use = &tested;
  for (int i = 0; use != nullptr && i < max_steps; ++i, use = unprepared(*use)) {
    const bool is_real = is_float(use->used_as) || is_float(use->declared) || argument;
    if (is_real && width_of(use->declared) >= 4) {
      argument = {use->slot, width_of(use->declared) == 8 ? ElementType::F64 : ElementType::F32};
    }
  }
  if (!argument) {
    return std::nullopt;
  }
  for (const InstructionUses* writer : definitions_.writers_of(argument->slot)) {
    const Op& op = definitions_.op_of(*writer);
    if (writer->is(Opcode::Mul) && op.slots[1] == argument->slot) {
      const auto scale =
          definitions_.constant_in(*writer, op.slots[2], width_of(writer->writes[0].used_as));
      argument->scale = scale ? real_value(*scale, argument->type) : 1;
    }
  }
  return argument;
}

/// The registers whose values decide whether the constant is the result.
std::vector<RegisterUse> SpecialCase::tested_registers() const {
  std::vector<RegisterUse> tested;
  if (at_.is(Opcode::Selp)) {
    return at_.reads.empty() ? tested : tested_by(at_.reads.back().slot);
  }
  if (!at_.is(Opcode::Mov, Opcode::Or, Opcode::Xor)) {
    std::ranges::copy_if(at_.reads, std::back_inserter(tested), [&](const RegisterUse& use) {
      return !definitions_.constant_in(at_, use.slot, 4);
    });
    return tested;
  }
  // pow tests its base, and then its exponent.
  const Op* decision = &definitions_.op_of(at_);
  for (int i = 0; i < (constant_.is_librarys_nan() ? 2 : 1); ++i) {
    decision = decision_for(*decision);
    if (decision == nullptr) {
      break;
    }
    const std::vector<RegisterUse> earlier = tested_by(decision->guard);
    tested.insert(tested.begin(), earlier.begin(), earlier.end());
  }
  return tested;
}

/// Whether `slot` feeds the polynomial, or is computed alongside a value that does, as the exponent
/// from an argument reduction is.
bool SpecialCase::is_input(Slot slot, const Slice& whole, const Slice& inputs) const {
  if (inputs.slots.contains(slot) || !whole.slots.contains(slot)) {
    return inputs.slots.contains(slot);
  }
  const Slice own = slice_of({slot});
  return polynomials_in(own).empty() &&
         std::ranges::any_of(own.steps, [&](const InstructionUses* step) {
           return step->has(Modifier::Rni) && inputs.slots.contains(step->writes[0].slot);
         });
}

std::optional<MathCall> SpecialCase::as_call() const {
  const std::vector<RegisterUse> tested = tested_registers();
  if (tested.empty()) {
    return std::nullopt;
  }
  const Slice whole = slice_of(merged_registers());
  const std::vector<const InstructionUses*> polynomials = polynomials_in(whole);
  std::vector<Slot> variables;
  for (const InstructionUses* step : polynomials) {
    std::ranges::copy(inputs_of(*step), std::back_inserter(variables));
  }
  const Slice inputs = slice_of(variables);
  MathCall call{.type = constant_.type, .gives_upper_half = constant_.is_upper_half};
  if (at_.is(Opcode::Selp) && at_.reads.size() > 1) {
    call.chosen_when = constant_.operand == 1;
  }
  for (const RegisterUse& use : tested) {
    const auto argument = argument_behind(use);
    if (argument && is_input(argument->slot, whole, inputs) &&
        std::ranges::count(call.arguments, argument->slot, &MathCall::Argument::slot) == 0) {
      call.arguments.push_back(*argument);
    }
  }
  if (call.arguments.empty()) {
    return std::nullopt;
  }
  if (definitions_.origin_of(at_).line == 0) {
    call.line_pc = polynomials.front()->first_op;
  }
  return call;
}

}  // namespace

void add_inlined_math_calls(const Definitions& definitions, MathCalls& calls) {
  MathCalls inlined;
  for (const InstructionUses& uses : definitions.kernel.uses) {
    const auto constant = special_constant_of(definitions, uses);
    if (auto call =
            constant ? SpecialCase(definitions, calls, uses, *constant).as_call() : std::nullopt) {
      inlined.emplace(&uses, std::move(*call));
    }
  }
  calls.merge(inlined);
}

}  // namespace ptxstep::ptx
