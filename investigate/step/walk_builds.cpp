// The part of Walk that goes back through two builds' different ways to compute a value.

#include <algorithm>

#include "investigate/step/alignment.hpp"
#include "investigate/step/numbers.hpp"
#include "investigate/step/walk.hpp"

namespace ptxstep {
namespace {

using InputPair = std::pair<ValueRef, ValueRef>;

/// Returns the inputs that a value's source line takes from loads and from other lines.
std::vector<ValueRef> inputs_of_line(Timeline& side, ValueRef value) {
  constexpr std::size_t max_values = 512;
  const std::uint64_t thread = value.event.thread;
  std::vector<ValueRef> inputs;
  std::set<ValueRef> seen{value};
  for (std::vector<ValueRef> pending{value}; !pending.empty() && seen.size() < max_values;) {
    const ValueRef each = pending.back();
    pending.pop_back();
    const ptx::TraceSite& site = side.site(each.event);
    if (site.role != ptx::Role::Compute || site.origin.line != side.site(value.event).origin.line) {
      inputs.push_back(each);
      continue;
    }
    for (const ptx::TracedValue& input : side.inputs(each.event)) {
      const ptx::TracedValue original = original_of(side, thread, input);
      const ValueRef made{{thread, original.producer}, original.index};
      if (original.producer != ptx::no_event && seen.insert(made).second) {
        pending.push_back(made);
      }
    }
  }
  return inputs;
}

/// Returns the operand that a `selp` selected, or nothing for any other instruction.
std::optional<ValueRef> selected_by(Timeline& side, EventRef at) {
  if (!side.site(at).is(ptx::Opcode::Selp)) {
    return std::nullopt;
  }
  const auto inputs = side.inputs(at);
  const ptx::TracedValue chosen = original_of(side, at.thread, inputs[inputs[2].bits != 0 ? 0 : 1]);
  return chosen.producer != ptx::no_event
             ? std::optional(ValueRef{{at.thread, chosen.producer}, chosen.index})
             : std::nullopt;
}

bool are_opposite_floats(const Pairing& sides, const InputPair& values) {
  const auto& [a, b] = values;
  const auto reals =
      real_pair(sides.a.bits(a), sides.b.bits(b), sides.a.site(a.event).type_of_value(a.index));
  return reals && reals->a == -reals->b;
}

}  // namespace

/// Follows the source line's inputs that differ only by rounding. Returns whether there are any.
bool Walk::follow_inputs_of_line(const Pair& pair) {
  const ptx::Type own = sides_.a.site(pair.a.event).type_of_value(pair.a.index);
  const std::vector<ValueRef> of_b = inputs_of_line(sides_.b, pair.b);
  bool inherits = false;
  for (const ValueRef& a : inputs_of_line(sides_.a, pair.a)) {
    const ptx::Type type = ptx::is_float(own) ? own : sides_.a.site(a.event).type_of_value(a.index);
    const auto is_same = [&](ValueRef b) { return sides_.a.bits(a) == sides_.b.bits(b); };
    const auto is_like = [&](ValueRef b) {
      return sides_.are_on_same_line(a.event, b.event) &&
             are_roughly_equal(sides_.a.bits(a), sides_.b.bits(b), type);
    };
    const auto like = std::ranges::find_if(of_b, is_like);
    if (like != of_b.end() && std::ranges::none_of(of_b, is_same)) {
      enqueue(a, *like, {pair.context.branch_line, pair.context.is_address});
      inherits = true;
    }
  }
  return inherits;
}

/// Two implementations of a function share no steps, so only the line's inputs are compared.
void Walk::cross_approximated_line(const Pair& pair, std::string why) {
  add(pair, DivergenceClass::Approximate, std::move(why),
      follow_inputs_of_line(pair) ? Divergence::Rank::Timing : Divergence::Rank::Cause);
}

/// Handles close results whose instructions do not align. Returns true if they are fully handled.
bool Walk::follow_close_results(const Pair& pair, Alignment& alignment) {
  const auto selected_a = selected_by(sides_.a, pair.a.event);
  const auto selected_b = selected_by(sides_.b, pair.b.event);
  if (selected_a.has_value() != selected_b.has_value() &&
      sides_.are_on_same_line(pair.a.event, pair.b.event)) {
    enqueue(selected_a.value_or(pair.a), selected_b.value_or(pair.b), pair.context);
    return true;
  }
  const auto is_far = [&](const InputPair& input) {
    return closeness_of(sides_, input.first, input.second) == Closeness::Far;
  };
  std::vector<InputPair>& inputs = alignment.differing_inputs;
  // A compiler may move a sign from a sum into its term.
  if (sides_.a.site(pair.a.event).form != sides_.b.site(pair.b.event).form) {
    std::erase_if(inputs, [&](const InputPair& each) { return are_opposite_floats(sides_, each); });
  }
  if ((alignment.has_unmatched_input || inputs.empty() || std::ranges::any_of(inputs, is_far)) &&
      is_reordered_sum(sides_, pair.a, pair.b)) {
    add(pair, DivergenceClass::Code,
        "the builds add up the same terms in another order, and so round them differently",
        Divergence::Rank::Cause);
    return true;
  }
  const auto erased = std::erase_if(inputs, [&](const InputPair& input) {
    const auto why = is_far(input)
                         ? other_approximation(sides_, {input.first.event}, {input.second.event})
                         : std::nullopt;
    if (why) {
      const bool is_on_own_line =
          sides_.a.site(input.first.event).origin.line == sides_.a.site(pair.a.event).origin.line;
      cross_approximated_line(is_on_own_line ? pair : Pair{input.first, input.second, pair.context},
                              *why);
    }
    return why.has_value();
  });
  return erased != 0 && inputs.empty();
}

void Walk::visit_builds(const Pair& pair) {
  Alignment alignment = align(sides_, pair.a, pair.b);
  const Closeness closeness = closeness_of(sides_, pair.a, pair.b);
  if (closeness != Closeness::Far && follow_close_results(pair, alignment)) {
    return;
  }
  const bool is_near = closeness == Closeness::Near || pair.context.line_is_close;
  for (const auto& [a, b] : alignment.differing_inputs) {
    Context context = pair.context;
    context.line_is_close =
        is_near && sides_.a.site(a.event).origin.line == sides_.a.site(pair.a.event).origin.line;
    enqueue(a, b, context);
  }
  const bool is_all_inherited =
      !alignment.differing_inputs.empty() &&
      (closeness != Closeness::Far || pair.context.is_address || !alignment.has_unmatched_input) &&
      (pair.context.is_address || !differ_given_same_inputs(sides_, pair.a, pair.b, alignment));
  if (!is_all_inherited) {
    explain_builds(pair, alignment, is_near);
  }
}

void Walk::explain_builds(const Pair& pair, const Alignment& alignment, bool is_near) {
  Divergence divergence = classify_builds(sides_, pair.a, pair.b, alignment, is_near);
  if (is_allowed(divergence.kind)) {
    add(std::move(divergence), pair.context);
    return;
  }
  // One source test may compile in two ways, and neither is at fault if its operand differs.
  if (divergence.kind == DivergenceClass::ControlFlow && !alignment.is_extra_round &&
      sides_.is_one_source() && follow_inputs_of_line(pair)) {
    return;
  }
  // If the builds' PTX does not explain the difference, ptxas or the device may have caused it.
  const bool is_alike = sides_.a.site(pair.a.event).role == ptx::Role::Compute &&
                        sides_.b.site(pair.b.event).role == ptx::Role::Compute &&
                        !alignment.has_unmatched_input && alignment.differing_inputs.empty();
  const bool may_be_rounding =
      is_near || sides_.a.site(pair.a.event).form == sides_.b.site(pair.b.event).form;
  if (is_alike && may_be_rounding && judge_both(pair)) {
    return;
  }
  // Builds count loops and compute addresses in different ways, so this difference proves nothing.
  const bool is_in_loop =
      sides_.a.event(pair.a.event).occurrence != 0 || sides_.b.event(pair.b.event).occurrence != 0;
  const bool is_on_one_line = sides_.are_on_same_line(pair.a.event, pair.b.event);
  if (pair.context.is_address && (is_in_loop || !is_on_one_line)) {
    return;
  }
  if (!is_on_one_line || pair.context.branch_line) {
    divergence.rank = Divergence::Rank::Possible;
    follow_branches(sides_.a, pair.a.event);
  }
  add(std::move(divergence), pair.context);
}

}  // namespace ptxstep
