#include "investigate/step/untraced.hpp"

#include <algorithm>
#include <set>

#include "investigate/step/judge.hpp"
#include "investigate/step/numbers.hpp"

namespace ptxstep {
namespace {

/// A step for which a correct compiler and device may give more than one result.
struct InexactStep {
  DivergenceClass kind;
  EventRef at;
};

/// Looks through steps that change nothing, such as a select on a constant, because ptxas removes
/// them before it fuses.
bool is_unrounded_product(const Timeline& side, std::uint64_t thread, ptx::TracedValue value) {
  while (value.producer != ptx::no_event) {
    const EventRef producer{thread, value.producer};
    const ptx::TraceSite& site = side.site(producer);
    if (site.is_unrounded_product() || (site.is_approximate && site.is(ptx::Opcode::Div))) {
      return true;
    }
    const auto inputs = side.inputs(producer);
    const auto handed_on = site.is_product
                               ? inputs.begin()
                               : std::ranges::find(inputs, value.bits, &ptx::TracedValue::bits);
    if (site.role != ptx::Role::Compute || handed_on == inputs.end()) {
      break;
    }
    value = *handed_on;
  }
  return false;
}

std::optional<DivergenceClass> inexact_step_at(const Timeline& side, EventRef at) {
  const ptx::TraceSite& site = side.site(at);
  const auto is_product = [&](const ptx::TracedValue& input) {
    return is_unrounded_product(side, at.thread, input);
  };
  if (site.is_unrounded_sum() && std::ranges::any_of(side.inputs(at), is_product)) {
    return DivergenceClass::Contraction;
  }
  if (site.is_approximate || (site.uses->uses_tensor_cores() && !site.has(ptx::Type::S32))) {
    return DivergenceClass::Approximate;
  }
  if (site.role == ptx::Role::Atomic) {
    return DivergenceClass::Atomics;
  }
  if (site.role == ptx::Role::Arbitrary) {
    return DivergenceClass::Unspecified;
  }
  return site.role == ptx::Role::UntracedLoad ? std::optional(DivergenceClass::Undetermined)
                                              : std::nullopt;
}

/// Whether the step is an approximate one that the CPU models bit for bit for the culprit's device.
/// The result may still differ if ptxas constant-folds it in a way that the CPU does not predict.
bool is_modelled(const Timeline& side, const InexactStep& inexact_step, const Side& culprit) {
  return inexact_step.kind == DivergenceClass::Approximate &&
         ptx::is_measured_architecture(culprit.info.architecture) &&
         (side.site(inexact_step.at).op->notes >> ptx::first_approximation_note) == 0;
}

/// Returns the events that produced this event's inputs. With `across_threads`, these include the
/// inputs of other lanes, and the writes that a load read.
std::vector<EventRef> sources_of(Timeline& side, EventRef at, bool across_threads) {
  std::vector<EventRef> sources;
  const ptx::TraceSite& site = side.site(at);
  const bool has_peers =
      across_threads && (site.role == ptx::Role::Shuffle || site.role == ptx::Role::Collective);
  for (const EventRef& peer : has_peers ? peers_of(side, at) : std::vector{at}) {
    for (const ptx::TracedValue& input : side.inputs(peer)) {
      sources.push_back({peer.thread, input.producer});
    }
  }
  for (std::uint16_t i = 0;
       across_threads && site.role == ptx::Role::Load && i < side.results(at).size(); ++i) {
    const Provenances from = side.provenance_of_load({at, i});
    for (const ValueRef& write : from.atomics.empty() ? from.stores : from.atomics) {
      sources.push_back(write.event);
    }
  }
  return sources;
}

std::vector<InexactStep> inexact_steps_before(Timeline& side, EventRef store, bool across_threads) {
  std::vector<EventRef> pending{store};
  for (EventRef at{store.thread, 0}; across_threads && at.index <= store.index; ++at.index) {
    if (side.site(at).uses->guard) {
      pending.push_back({at.thread, side.history(at.thread).guard(at.index).producer});
    }
  }
  std::set<EventRef> seen;
  std::map<DivergenceClass, EventRef> earliest;
  while (!pending.empty()) {
    const EventRef at = pending.back();
    pending.pop_back();
    if (at.index == ptx::no_event || !seen.insert(at).second) {
      continue;
    }
    if (const auto kind = inexact_step_at(side, at)) {
      EventRef& kept = earliest.try_emplace(*kind, at).first->second;
      // Prefer a step that the CPU may get wrong to an earlier step that it models exactly.
      const auto rank = [&](EventRef each) {
        return std::pair(side.site(each).op->notes == 0, each.index);
      };
      kept = rank(at) < rank(kept) ? at : kept;
    }
    if (across_threads || at == store || side.site(at).role == ptx::Role::Compute) {
      std::ranges::copy(sources_of(side, at, across_threads), std::back_inserter(pending));
    }
  }
  std::vector<InexactStep> all;
  all.reserve(earliest.size());
  for (const auto& [kind, at] : earliest) {
    all.push_back({kind, at});
  }
  return all;
}

/// Returns the value that the store would write with nothing fused, and with the `skipped` step, if
/// any, passing its operand through unchanged.
std::uint64_t stored_again(Timeline& side, const std::vector<EventRef>& steps,
                           std::optional<EventRef> skipped, ValueRef store) {
  std::map<std::pair<std::uint32_t, std::size_t>, std::uint64_t> changed;
  if (skipped) {
    changed[{skipped->index, 0}] = side.inputs(*skipped)[0].bits;
  }
  const auto bits_of = [&](const ptx::TracedValue& input) {
    const auto found = changed.find({input.producer, input.index});
    return found != changed.end() ? found->second : input.bits;
  };
  for (const EventRef& at : steps) {
    const ptx::TraceSite& site = side.site(at);
    if (at <= skipped || site.role != ptx::Role::Compute) {
      continue;
    }
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
      side.evaluator().set_input(site.inputs[i], 0, bits_of(side.inputs(at)[i]));
    }
    side.evaluator().run(site);
    for (std::size_t i = 0; i < site.value_count(); ++i) {
      changed[{at.index, i}] = side.evaluator().result(site, i);
    }
  }
  const ptx::TraceSite& site = side.site(store.event);
  return bits_of(side.inputs(store.event)[site.first_stored() + store.index]) &
         ptx::mask_of(site.type_of_value(0));
}

std::string name_step(const ptx::TraceSite& site) {
  return fmt::format("the {} of {}PTX line {}", site.form,
                     site.origin.line != 0 ? fmt::format("line {}, ", site.origin.line) : "",
                     site.origin.ptx_line);
}

/// Names a unary step whose omission gives `wrong`, if there is one. A lost negation or absolute
/// value is the commonest miscompilation.
std::string guess_lost_step(Timeline& side, ValueRef store, std::uint64_t wrong) {
  const std::vector<EventRef> steps = steps_behind(side, store.event, 256);
  for (const EventRef& at : steps) {
    const ptx::TraceSite& site = side.site(at);
    if (site.role == ptx::Role::Compute && site.inputs.size() == 1 && site.value_count() == 1 &&
        side.inputs(at)[0].bits != side.bits({at}) &&
        stored_again(side, steps, at, store) == wrong) {
      return fmt::format(", as if {} had been left out", name_step(site));
    }
  }
  return {};
}

/// Treats an untyped store as a float of the same width, since such stores carry floats too.
ptx::Type stored_type(const Timeline& side, ValueRef store) {
  const ptx::TraceSite& site = side.site(store.event);
  const ptx::Type own = site.type_of_value(0);
  if (ptx::type_class(own) == ptx::TypeClass::Float || ptx::width_of(own) == 1) {
    return own;
  }
  const ptx::Type wide = ptx::width_of(own) == 8 ? ptx::Type::F64 : ptx::Type::F32;
  return ptx::width_of(own) == 2 ? ptx::Type::F16 : wide;
}

}  // namespace

std::vector<EventRef> steps_behind(const Timeline& side, EventRef at, std::size_t maximum,
                                   bool of_address) {
  std::vector<EventRef> steps;
  for (std::set<std::uint32_t> wanted{at.index}; !wanted.empty() && steps.size() < maximum;) {
    const EventRef step{at.thread, wanted.extract(std::prev(wanted.end())).value()};
    steps.push_back(step);
    const ptx::TraceSite& site = side.site(step);
    for (std::size_t i = 0; i < std::min(site.inputs.size(), side.inputs(step).size()); ++i) {
      const std::uint32_t producer = side.inputs(step)[i].producer;
      if (producer != ptx::no_event && site.inputs[i].is_address() == (step == at && of_address)) {
        wanted.insert(producer);
      }
    }
    if (step == at && site.uses->guard && site.value_count() == 0 &&
        side.history(at.thread).guard(at.index).producer != ptx::no_event) {
      wanted.insert(side.history(at.thread).guard(at.index).producer);
    }
  }
  std::ranges::reverse(steps);
  return steps;
}

Divergence blame_steps_before(Timeline& side, ValueRef store, const Side& culprit,
                              std::uint64_t wrong, bool across_threads) {
  const ptx::TraceSite& site = side.site(store.event);
  const std::uint64_t right = side.inputs(store.event)[site.first_stored() + store.index].bits &
                              ptx::mask_of(site.type_of_value(0));
  const std::vector<InexactStep> inexact_steps =
      inexact_steps_before(side, store.event, across_threads);
  if (inexact_steps.empty()) {
    return {DivergenceClass::Unexplained,
            fmt::format("the machine code does not do what its PTX says: {} stores another value "
                        "than these steps give{}",
                        culprit.label, guess_lost_step(side, store, wrong))};
  }
  const ptx::Type type = stored_type(side, store);
  if (inexact_steps.front().kind == DivergenceClass::Contraction && across_threads) {
    const std::uint64_t unfused =
        stored_again(side, steps_behind(side, store.event, 4096), std::nullopt, store);
    if (unfused == wrong ||
        (!are_roughly_equal(right, wrong, type) && are_roughly_equal(unfused, wrong, type))) {
      return {DivergenceClass::Contraction,
              fmt::format("{} stores what these steps give with no multiply fused into a sum, such "
                          "as {}; a compiler may do either",
                          culprit.label, name_step(side.site(inexact_steps.front().at)))};
    }
  }
  // The CPU fuses almost as ptxas does, so suspect first any other step that it may get wrong.
  const auto open = std::ranges::find_if(inexact_steps, [&](const InexactStep& each) {
    return each.kind != DivergenceClass::Contraction && !is_modelled(side, each, culprit);
  });
  const InexactStep& likeliest = open != inexact_steps.end() ? *open : inexact_steps.front();
  const std::string step = name_step(side.site(likeliest.at));
  const bool is_rounding = likeliest.kind <= DivergenceClass::Approximate;
  const bool is_exact = is_modelled(side, likeliest, culprit);
  if (is_rounding && !is_exact && are_roughly_equal(right, wrong, type)) {
    return {likeliest.kind,
            fmt::format("most likely {}, which may be rounded in more than one way", step)};
  }
  if (const std::string lost = guess_lost_step(side, store, wrong); !lost.empty() && is_rounding) {
    return {DivergenceClass::Unexplained,
            fmt::format("the machine code does not do what its PTX says: {} stores another value "
                        "than these steps give{}",
                        culprit.label, lost)};
  }
  if (is_exact) {
    return {DivergenceClass::Undetermined,
            fmt::format("{} stores another value than these steps give, though the CPU gives an "
                        "H100's bits for {}",
                        culprit.label, step)};
  }
  if (is_rounding || likeliest.kind == DivergenceClass::Undetermined) {
    return {
        DivergenceClass::Undetermined,
        fmt::format(
            "{} stores another value than these steps give; {} can differ, but seldom by so much",
            culprit.label, step)};
  }
  return {likeliest.kind, fmt::format("most likely {}, whose result depends on timing", step)};
}

}  // namespace ptxstep
