// The part of Walk that goes from a step which only one side took to the branch that decided it.

#include <algorithm>

#include "investigate/step/alignment.hpp"
#include "investigate/step/walk.hpp"

namespace ptxstep {
namespace {

std::uint32_t line_to_name(const ptx::TraceSite& site) {
  return site.origin.line != 0 ? site.origin.line : site.origin.ptx_line;
}

/// Returns the thread's predicated events before `end`, in order.
std::vector<EventRef> decisions_of(const Timeline& side, std::uint64_t thread, std::uint32_t end) {
  std::vector<EventRef> decisions;
  for (EventRef at{thread, 0}; at.index < end; ++at.index) {
    if (side.site(at).uses->guard) {
      decisions.push_back(at);
    }
  }
  return decisions;
}

/// Each side's accesses that have the same thread, role, state space and source line as `at`.
struct AlikeAccesses {
  std::vector<EventRef> own;
  std::vector<EventRef> others;

  AlikeAccesses(const Pairing& sides, const Timeline& side, EventRef at) {
    const bool is_a = &side == &sides.a;
    const Timeline& other = is_a ? sides.b : sides.a;
    const auto is_alike = [&](const Timeline& timeline, EventRef each) {
      return timeline.site(each).role == side.site(at).role &&
             timeline.event(each).space == side.event(at).space;
    };
    for (EventRef each{at.thread, 0}; each.index < side.history(at.thread).size(); ++each.index) {
      if (is_alike(side, each) && side.site(each).origin.line == side.site(at).origin.line) {
        own.push_back(each);
      }
    }
    const std::uint32_t end = other.has(at.thread) ? other.history(at.thread).size() : 0;
    for (EventRef each{at.thread, 0}; each.index < end; ++each.index) {
      if (is_alike(other, each) && sides.are_on_same_line(is_a ? at : each, is_a ? each : at)) {
        others.push_back(each);
      }
    }
  }

  /// Returns the other side's access that has the same position in its list as `at`.
  std::optional<EventRef> counterpart_of(EventRef at) const {
    const auto earlier = static_cast<std::size_t>(std::ranges::find(own, at) - own.begin());
    return earlier < others.size() ? std::optional(others[earlier]) : std::nullopt;
  }
};

}  // namespace

/// Pairs the write with the other side's corresponding write, if that one has a different address.
std::optional<Walk::Pair> Walk::moved_write(const Timeline& side, ValueRef write,
                                            const Context& context) const {
  const bool is_a = &side == &sides_.a;
  const Timeline& others = is_a ? sides_.b : sides_.a;
  std::optional<EventRef> other;
  if (sides_.is_one_build()) {
    other = others.find(write.event.thread, side.event(write.event));
  } else if (const AlikeAccesses alike(sides_, side, write.event);
             alike.own.size() == alike.others.size()) {
    other = alike.counterpart_of(write.event);
  }
  if (!other || !others.event(*other).is_executed ||
      others.site(*other).access_bytes() != side.site(write.event).access_bytes()) {
    return std::nullopt;
  }
  const ValueRef like{*other, write.index};
  const Pair pair{is_a ? write : like, is_a ? like : write, context};
  return sides_.are_same(sides_.a.location_of(pair.a).address, sides_.b.location_of(pair.b).address)
             ? std::nullopt
             : std::optional(pair);
}

/// Explains a write to a location that the same thread does not write to on the other side.
void Walk::follow_lone_write(const Timeline& side, ValueRef write, bool compares_addresses,
                             const Context& context) {
  if (const auto moved = compares_addresses ? moved_write(side, write, context) : std::nullopt) {
    explain_address(*moved);
  } else {
    follow_control(side, write.event);
  }
}

void Walk::follow_control(const Timeline& side, EventRef at) {
  if (sides_.is_one_build()) {
    follow_paths(at.thread);
    return;
  }
  Divergence divergence{
      .kind = DivergenceClass::ControlFlow,
      .why = fmt::format("only {} takes this step in this thread", side.side().label),
      .rank = Divergence::Rank::Timing};
  const Timeline& other = &side == &sides_.a ? sides_.b : sides_.a;
  // If no branch explains the difference, the step itself is the best explanation.
  if (!is_aside_ && other.has(at.thread) && other.history(at.thread).is_whole() &&
      !compared_paths_.contains(at.thread) &&
      look_aside([&](Walk& aside) { aside.follow_branches(side, at); }).empty()) {
    divergence.rank = Divergence::Rank::Possible;
  }
  (&side == &sides_.a ? divergence.a : divergence.b) = ValueRef{at};
  add(std::move(divergence), {});
  follow_branches(side, at);
}

void Walk::follow_paths(std::uint64_t thread) {
  if (!compared_paths_.insert(thread).second || !sides_.a.has(thread) || !sides_.b.has(thread)) {
    return;
  }
  const ptx::History& a = sides_.a.history(thread);
  const ptx::History& b = sides_.b.history(thread);
  std::uint32_t index = 0;
  const std::uint32_t end = std::min(a.size(), b.size());
  while (index < end && a.event(index).site == b.event(index).site &&
         a.event(index).is_executed == b.event(index).is_executed) {
    ++index;
  }
  if (index == end || (index == 0 && a.event(0).site != b.event(0).site)) {
    return;
  }
  // Either a guard predicate differs, or the previous step jumped to a different target.
  const bool guard_differs = a.event(index).site == b.event(index).site;
  const ValueRef at{{thread, guard_differs ? index : index - 1}};
  const Pair pair{at, at, {.branch_line = line_to_name(sides_.a.site(at.event))}};
  bool has_cause = !guard_differs && follow_inputs(pair);
  if (guard_differs && a.guard(index).bits != b.guard(index).bits) {
    has_cause = true;
    if (a.guard(index).producer != ptx::no_event && b.guard(index).producer != ptx::no_event) {
      enqueue({{thread, a.guard(index).producer}, a.guard(index).index},
              {{thread, b.guard(index).producer}, b.guard(index).index}, pair.context);
    }
  }
  add({DivergenceClass::ControlFlow, "the thread goes different ways here", at, at,
       has_cause ? Divergence::Rank::Timing : Divergence::Rank::Possible},
      {});
}

/// Two builds share no sites, so their last few predicated steps are matched by source line.
void Walk::follow_branches(const Timeline& side, EventRef at) {
  constexpr std::size_t max_decisions = 4;
  const bool is_a = &side == &sides_.a;
  Timeline& other = is_a ? sides_.b : sides_.a;
  if (!other.has(at.thread) || !compared_paths_.insert(at.thread).second) {
    return;
  }
  const std::vector<EventRef> own = decisions_of(side, at.thread, at.index + 1);
  const std::vector<EventRef> others =
      decisions_of(other, at.thread, other.history(at.thread).size());
  for (std::size_t i = own.size(); i-- > own.size() - std::min(own.size(), max_decisions);) {
    const std::uint32_t line = side.site(own[i]).origin.line;
    std::vector<EventRef> alike = others;
    std::erase_if(alike, [&](EventRef each) {
      return !(is_a ? sides_.are_on_same_line(own[i], each)
                    : sides_.are_on_same_line(each, own[i]));
    });
    const auto ordinal = static_cast<std::size_t>(
        std::count_if(own.begin(), own.begin() + static_cast<std::ptrdiff_t>(i),
                      [&](EventRef each) { return side.site(each).origin.line == line; }));
    if (!alike.empty()) {
      const EventRef match = alike[std::min(ordinal, alike.size() - 1)];
      follow_guards(is_a ? own[i] : match, is_a ? match : own[i]);
    }
  }
}

void Walk::follow_guards(EventRef in_a, EventRef in_b) {
  const auto test_behind = [](Timeline& side, EventRef at) -> std::optional<ValueRef> {
    ptx::TracedValue value = original_of(side, at.thread, side.history(at.thread).guard(at.index));
    while (value.producer != ptx::no_event &&
           side.site({at.thread, value.producer}).is(ptx::Opcode::Not)) {
      value = original_of(side, at.thread, side.inputs({at.thread, value.producer}).front());
    }
    return value.producer != ptx::no_event
               ? std::optional(ValueRef{{at.thread, value.producer}, value.index})
               : std::nullopt;
  };
  const auto a = test_behind(sides_.a, in_a);
  const auto b = test_behind(sides_.b, in_b);
  if (!a || !b) {
    return;
  }
  const ptx::TraceSite& site_a = sides_.a.site(a->event);
  const ptx::TraceSite& site_b = sides_.b.site(b->event);
  const bool is_same_test = site_a.is(ptx::Opcode::Setp) && site_b.is(ptx::Opcode::Setp)
                                ? site_a.uses->comparison == site_b.uses->comparison
                                : site_a.form == site_b.form;
  if (!is_same_test || !std::ranges::equal(sides_.a.inputs(a->event), sides_.b.inputs(b->event), {},
                                           &ptx::TracedValue::bits, &ptx::TracedValue::bits)) {
    enqueue(*a, *b, {.branch_line = line_to_name(sides_.a.site(in_a))});
  }
}

void Walk::start_from_fault(const Timeline& side, EventRef at) {
  const bool is_a = &side == &sides_.a;
  const Timeline& others = is_a ? sides_.b : sides_.a;
  const auto other = sides_.is_one_build() ? others.find(at.thread, side.event(at))
                                           : AlikeAccesses(sides_, side, at).counterpart_of(at);
  if (other && side.site(at).accesses_memory() && others.event(*other).is_executed) {
    follow_address({{is_a ? at : *other}, {is_a ? *other : at}, {}});
  } else {
    follow_control(side, at);
  }
}

}  // namespace ptxstep
