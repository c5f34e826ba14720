#include "investigate/step/audit.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "investigate/step/judge.hpp"
#include "investigate/step/untraced.hpp"

namespace ptxstep {

std::optional<Divergence> Audit::check(ThreadRange threads) {
  std::optional<Divergence> first;
  std::pair<std::uint32_t, std::uint32_t> earliest{UINT32_MAX, UINT32_MAX};
  for (std::uint64_t thread = threads.first; thread < threads.end(); ++thread) {
    const bool is_whole =
        sides_.a.history(thread).is_whole() && sides_.b.history(thread).is_whole();
    cut_short_ += is_whole ? 0 : 1;
  }
  for (Timeline* side : {&sides_.a, &sides_.b}) {
    for (std::uint64_t thread = threads.first;
         thread < threads.end() && side->side().info.kind != "cpu"; ++thread) {
      for (EventRef at{thread, 0}; at.index < side->history(thread).size(); ++at.index) {
        const std::pair time(side->event(at).epoch, at.index);
        if (auto found = time < earliest ? check_event(*side, at) : std::nullopt) {
          first = with_both_sides(*side, *found);
          earliest = time;
        }
      }
    }
  }
  return first;
}

/// Moves the step in `divergence.a` to the field of `side`, and adds the other side's step.
Divergence Audit::with_both_sides(const Timeline& side, Divergence divergence) const {
  const ValueRef value = divergence.a.value();
  const Timeline& other = &side == &sides_.a ? sides_.b : sides_.a;
  const auto like = sides_.is_one_build() ? other.find(value.event.thread, side.event(value.event))
                                          : std::nullopt;
  divergence.b = like ? std::optional(ValueRef{*like, value.index}) : std::nullopt;
  if (&side != &sides_.a) {
    std::swap(divergence.a, divergence.b);
  }
  return divergence;
}

/// Returns the event's first result that differs on the other side. If the event has no counterpart
/// there, as is always so for two builds, returns its first result.
std::optional<ValueRef> Audit::differing_counterpart(const Timeline& side, EventRef at) const {
  const Timeline& other = &side == &sides_.a ? sides_.b : sides_.a;
  const auto like = sides_.is_one_build() ? other.find(at.thread, side.event(at)) : std::nullopt;
  for (const ptx::TracedValue& result : side.results(at)) {
    if (!like || other.bits({*like, result.index}) != result.bits) {
      return ValueRef{at, result.index};
    }
  }
  return std::nullopt;
}

/// The returned divergence has its step in `a`, whichever side was checked.
std::optional<Divergence> Audit::check_event(Timeline& side, EventRef at) {
  const ptx::TraceSite& site = side.site(at);
  std::optional<Judgement> judgement;
  if (site.role == ptx::Role::Compute) {
    judgement = judge_computation(side, at);
  } else if ((site.role == ptx::Role::Shuffle || site.role == ptx::Role::Collective) &&
             differing_counterpart(side, at)) {
    judgement = judge_collective(side, at);
  } else if (site.role == ptx::Role::UntracedLoad && differing_counterpart(side, at)) {
    judgement = {DivergenceClass::Undetermined};
  } else if (site.role == ptx::Role::Atomic && differing_counterpart(side, at)) {
    judgement = {DivergenceClass::Atomics};
  } else if (site.role == ptx::Role::Load) {
    return check_load(side, at);
  } else if (site.role == ptx::Role::Store) {
    for (const ptx::TracedValue& stored : side.results(at)) {
      const ptx::TracedValue& input = side.inputs(at)[site.first_stored() + stored.index];
      if (input.is_known &&
          ((input.bits ^ stored.bits) & ptx::mask_of(site.type_of_value(0))) != 0) {
        Divergence divergence =
            blame_steps_before(side, {at, stored.index}, side.side(), stored.bits, false);
        divergence.a = ValueRef{at, stored.index};
        if (divergence.kind == DivergenceClass::Unexplained) {
          return divergence;
        }
        judgement = {divergence.kind};
      }
    }
  }
  if (judgement && judgement->kind == DivergenceClass::Unexplained) {
    return Divergence{judgement->kind, explain_judgement(side, at, *judgement),
                      ValueRef{at, judgement->index}};
  }
  // The checkers decide whether reading an uninitialized register matters.
  if (judgement && judgement->kind != DivergenceClass::Unwritten &&
      differing_counterpart(side, at)) {
    ++counts_[{judgement->kind, &site}];
  }
  return std::nullopt;
}

std::optional<Divergence> Audit::check_load(Timeline& side, EventRef at) {
  const auto value = differing_counterpart(side, at);
  if (!value || !side.event(at).is_recorded) {
    return std::nullopt;
  }
  const Location location = side.location_of(*value);
  const Provenances from = side.provenance_of_load(*value);
  const ptx::TraceSite& site = side.site(at);
  // The value may come from another block, whose stores are checked with that block.
  const bool may_be_others = location.space == ptx::RecordedSpace::Global &&
                             (side.bits_before(location) != side.bits_after(location) ||
                              (site.op->notes & ptx::note_polls) != 0);
  if (!from.is_contradicted || from.conflicting || may_be_others) {
    return std::nullopt;
  }
  if (side.kernel().has_hidden_stores() || !side.is_whole_around(at.thread)) {
    ++counts_[{DivergenceClass::Undetermined, &site}];
    return std::nullopt;
  }
  return Divergence{DivergenceClass::Unexplained,
                    fmt::format("the machine code does not do what its PTX says: {} loads a value "
                                "that memory does not hold",
                                side.side().label),
                    value};
}

std::vector<std::string> Audit::tally_lines(bool allowed) const {
  std::vector<std::string> lines;
  for (const auto& [key, count] : counts_) {
    const auto& [kind, site] = key;
    if (is_allowed(kind) == allowed) {
      lines.push_back(
          fmt::format("{} of {} at {}line {}{}", counted(count, "result"), site->form,
                      site->origin.line != 0 ? "" : "PTX ",
                      site->origin.line != 0 ? site->origin.line : site->origin.ptx_line,
                      allowed ? fmt::format(" ({})", divergence_class_names.name(kind)) : ""));
    }
  }
  return lines;
}

std::vector<std::string> Audit::explained() const { return tally_lines(true); }

std::vector<std::string> Audit::unjudged() const {
  std::vector<std::string> lines = tally_lines(false);
  if (cut_short_ != 0) {
    lines.push_back(fmt::format("the later steps of {} that are too long to trace",
                                counted(cut_short_, "thread")));
  }
  return lines;
}

}  // namespace ptxstep
