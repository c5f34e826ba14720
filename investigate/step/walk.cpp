#include "investigate/step/walk.hpp"

#include <algorithm>

#include "investigate/step/alignment.hpp"
#include "investigate/step/judge.hpp"
#include "investigate/step/numbers.hpp"
#include "ptx/warp/shuffle.hpp"

namespace ptxstep {
namespace {

using Rank = Divergence::Rank;

/// Returns the event of the shuffle's source lane, if that lane took part.
std::optional<EventRef> shuffled_from(const Timeline& side, EventRef at) {
  const auto lane = static_cast<unsigned>(at.thread % side.block_size() % ptx::warp_size);
  const auto inputs = side.inputs(at);
  const auto source = ptx::shuffle_source(side.site(at).op->modes.variant_as<ptx::ShuffleMode>(),
                                          lane, static_cast<unsigned>(inputs[1].bits),
                                          static_cast<unsigned>(inputs[2].bits));
  const auto peer = side.find(at.thread - lane + source.lane, side.event(at));
  return peer && side.event(*peer).is_executed ? peer : std::nullopt;
}

}  // namespace

void Walk::enqueue(ValueRef a, ValueRef b, const Context& context) {
  if (visited_.emplace(a, b).second) {
    pending_.push_back({a, b, context});
  }
}

void Walk::add(Divergence divergence, const Context& context) {
  divergence.branch_line = context.branch_line;
  // Correct code may branch on uninitialized data beyond a partial tile.
  if (context.branch_line && divergence.kind == DivergenceClass::Unwritten) {
    divergence.rank = std::max(divergence.rank, Rank::Possible);
  }
  found_.push_back(std::move(divergence));
}

void Walk::add(const Pair& pair, DivergenceClass kind, std::string why, Rank rank) {
  add({kind, std::move(why), pair.a, pair.b, rank}, pair.context);
}

std::vector<Divergence> Walk::finish(std::size_t visits_left) {
  bool has_cause = false;
  while (!pending_.empty() && visits_left != 0) {
    const Pair pair = pending_.back();
    pending_.pop_back();
    visit(pair);
    has_cause = has_cause || (!found_.empty() && found_.back().rank == Rank::Cause);
    visits_left -= has_cause ? 1 : 0;
  }
  std::ranges::sort(found_, {}, [&](const Divergence& each) {
    const EventRef at = (each.a ? each.a : each.b)->event;
    return std::tuple(each.rank, (each.a ? sides_.a : sides_.b).event(at).epoch, at.index,
                      at.thread, each.kind);
  });
  return std::move(found_);
}

/// Runs a separate walk to find the causes of one value alone. The main walk cannot tell them
/// apart, because it visits each step only once.
std::vector<Divergence> Walk::look_aside(const std::function<void(Walk&)>& start) {
  constexpr std::size_t further_visits = 64;
  Walk aside(sides_, has_race_);
  aside.is_aside_ = true;
  aside.watched_ = std::move(watched_);
  start(aside);
  std::vector<Divergence> found = aside.finish(further_visits);
  watched_ = std::move(aside.watched_);
  return found;
}

void Walk::visit(const Pair& pair) {
  const ptx::Event& event_a = sides_.a.event(pair.a.event);
  const ptx::Event& event_b = sides_.b.event(pair.b.event);
  if (sides_.is_one_build() &&
      (event_a.site != event_b.site || event_a.occurrence != event_b.occurrence ||
       event_a.is_executed != event_b.is_executed)) {
    follow_paths(pair.a.event.thread);
    if (event_a.site != event_b.site || event_a.is_executed != event_b.is_executed) {
      return;
    }
  }
  const ptx::TraceSite& site = sides_.a.site(pair.a.event);
  const ptx::TraceSite& site_b = sides_.b.site(pair.b.event);
  if (!sides_.is_one_build() && (site.role == ptx::Role::Compute || site.role != site_b.role)) {
    visit_builds(pair);
    return;
  }
  switch (site.role) {
    case ptx::Role::Compute:
      visit_computation(pair);
      break;
    case ptx::Role::Store:
      visit_store(pair);
      break;
    case ptx::Role::Load:
    case ptx::Role::Atomic:
      visit_load(pair);
      break;
    case ptx::Role::Shuffle:
      visit_shuffle(pair);
      break;
    case ptx::Role::Collective:
    case ptx::Role::UntracedLoad:
    case ptx::Role::Barrier:
      visit_collective(pair);
      break;
    case ptx::Role::Parameter:
      add(pair, DivergenceClass::Inputs, "the parameter already differed at the launch",
          Rank::Cause);
      break;
    case ptx::Role::Placement:
      follow_inputs(pair);
      add(pair, DivergenceClass::Unspecified,
          "it depends on where the device puts things in memory", Rank::Placement);
      break;
    default:
      add(pair, DivergenceClass::Unspecified, "it depends on timing, or on the device's own choice",
          Rank::Timing);
  }
}

/// Equal products also differ if their factors do, since fusing skips the product's rounding.
bool Walk::differ(std::uint64_t thread_a, const ptx::TracedValue& a, std::uint64_t thread_b,
                  const ptx::TracedValue& b) const {
  if (!sides_.are_same(a.bits, b.bits)) {
    return true;
  }
  const auto product_a = product_behind(sides_.a, thread_a, a);
  const auto product_b = product_behind(sides_.b, thread_b, b);
  return product_a && product_b && sides_.is_one_build() &&
         !std::ranges::equal(sides_.a.inputs(*product_a), sides_.b.inputs(*product_b), {},
                             &ptx::TracedValue::bits, &ptx::TracedValue::bits);
}

/// Returns false if the two inputs are the same.
bool Walk::follow_input(const Pair& pair, std::size_t input_a, std::size_t input_b) {
  const std::uint64_t thread_a = pair.a.event.thread;
  const std::uint64_t thread_b = pair.b.event.thread;
  ptx::TracedValue a = sides_.a.inputs(pair.a.event)[input_a];
  ptx::TracedValue b = sides_.b.inputs(pair.b.event)[input_b];
  if (!differ(thread_a, a, thread_b, b)) {
    return false;
  }
  if (!sides_.is_one_build()) {
    std::tie(a, b) = originals_of(sides_, thread_a, a, thread_b, b);
  }
  if (a.producer != ptx::no_event && b.producer != ptx::no_event) {
    enqueue({{thread_a, a.producer}, a.index}, {{thread_b, b.producer}, b.index}, pair.context);
  } else if (thread_a != thread_b) {
    add(pair, DivergenceClass::Undetermined, "different threads run this step on the two sides",
        Rank::Possible);
  } else if (sides_.is_one_build()) {
    follow_paths(thread_a);
  } else if (!pair.context.is_address) {
    add(pair, DivergenceClass::Code,
        "the builds use different values here, each as its own PTX says", Rank::Possible);
    follow_branches(sides_.a, pair.a.event);
  }
  return true;
}

bool Walk::follow_inputs(const Pair& pair) {
  const std::size_t count =
      std::min(sides_.a.inputs(pair.a.event).size(), sides_.b.inputs(pair.b.event).size());
  const std::vector<ptx::Input>& inputs = sides_.a.site(pair.a.event).inputs;
  bool any_differs = false;
  for (std::size_t i = 0; i < count; ++i) {
    if (i >= inputs.size() || !inputs[i].is_address()) {
      any_differs |= follow_input(pair, i, i);
    }
  }
  return any_differs;
}

/// Checks both sides' results against the PTX, and adds the more serious deviation. Returns false
/// if neither side deviates.
bool Walk::judge_both(const Pair& pair) {
  const auto judge =
      sides_.a.site(pair.a.event).role == ptx::Role::Compute ? judge_computation : judge_collective;
  const auto of_a = judge(sides_.a, pair.a.event);
  const auto of_b = judge(sides_.b, pair.b.event);
  if (!of_a && !of_b) {
    return false;
  }
  const bool blames_a = of_a && (!of_b || of_a->kind >= of_b->kind);
  const Judgement& judgement = blames_a ? *of_a : *of_b;
  add(pair, judgement.kind,
      blames_a ? explain_judgement(sides_.a, pair.a.event, judgement)
               : explain_judgement(sides_.b, pair.b.event, judgement),
      judgement.kind == DivergenceClass::Undetermined ? Rank::Possible : Rank::Cause);
  return true;
}

void Walk::visit_computation(const Pair& pair) {
  if (!follow_inputs(pair) && sides_.a.bits(pair.a) != sides_.b.bits(pair.b)) {
    judge_both(pair);
  }
}

void Walk::visit_shuffle(const Pair& pair) {
  const bool reads_other_lane = follow_input(pair, 1, 1) || follow_input(pair, 2, 2);
  const auto from_a = shuffled_from(sides_.a, pair.a.event);
  const auto from_b = shuffled_from(sides_.b, pair.b.event);
  if (from_a && from_b && from_a->thread == from_b->thread &&
      follow_input({{*from_a}, {*from_b}, pair.context}, 0, 0)) {
    return;
  }
  if (from_a.has_value() != from_b.has_value() && sides_.is_one_build()) {
    follow_paths((from_a ? from_a : from_b)->thread);
  }
  if (!reads_other_lane && !judge_both(pair) && !sides_.is_one_build()) {
    add(pair, DivergenceClass::Code, "the builds shuffle from different lanes", Rank::Cause);
  }
}

void Walk::visit_collective(const Pair& pair) {
  const ptx::TraceSite& site = sides_.a.site(pair.a.event);
  const std::vector<EventRef> peers_a = peers_of(sides_.a, pair.a.event);
  const std::vector<EventRef> peers_b = peers_of(sides_.b, pair.b.event);
  if (site.form != sides_.b.site(pair.b.event).form) {
    add(pair, DivergenceClass::Code, "the builds use different instructions here", Rank::Cause);
    return;
  }
  bool any_differs = false;
  for (const EventRef& peer : peers_a) {
    const auto other = std::ranges::find(peers_b, peer.thread, &EventRef::thread);
    if (other == peers_b.end()) {
      follow_control(sides_.a, peer);
    } else if (site.role != ptx::Role::UntracedLoad || peer == pair.a.event) {
      any_differs |= follow_inputs({{peer}, {*other}, pair.context});
    }
  }
  if (site.role == ptx::Role::UntracedLoad) {
    follow_shared_stores(pair.a.event.thread, sides_.a.event(pair.a.event).epoch, pair.context);
  }
  if (any_differs || (site.role == ptx::Role::Collective && judge_both(pair))) {
    return;
  }
  const bool is_tensor_sum =
      site.has(ptx::Modifier::MmaAsync) &&
      are_roughly_equal(sides_.a.bits(pair.a), sides_.b.bits(pair.b),
                        site.has(ptx::Type::F32) ? ptx::Type::F32 : ptx::Type::F16x2);
  add(pair, is_tensor_sum ? DivergenceClass::Approximate : DivergenceClass::Undetermined,
      is_tensor_sum ? "each GPU's tensor cores may round their sums differently"
                    : "it takes data from other threads or from memory in a way that is not traced",
      Rank::Possible);
}

}  // namespace ptxstep
