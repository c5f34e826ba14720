// The part of Walk that goes from loads and outputs to the stores behind them.

#include <algorithm>

#include "investigate/step/judge.hpp"
#include "investigate/step/places.hpp"
#include "investigate/step/untraced.hpp"
#include "investigate/step/walk.hpp"

namespace ptxstep {
namespace {

bool writes_memory(const Timeline& side, EventRef at, ptx::RecordedSpace space) {
  const ptx::Role role = side.site(at).role;
  const ptx::Event& event = side.event(at);
  return (role == ptx::Role::Store || role == ptx::Role::Atomic) && event.is_executed &&
         event.space == space;
}

bool are_same_threads(const std::vector<ValueRef>& a, const std::vector<ValueRef>& b) {
  const auto thread = [](const ValueRef& store) { return store.event.thread; };
  return a.empty() == b.empty() && (a.empty() || thread(a.front()) == thread(b.front()));
}

}  // namespace

void Walk::start_from_thread(std::uint64_t thread, std::size_t maximum) {
  sides_.trace_around(thread);
  for (Timeline* side : {&sides_.a, &sides_.b}) {
    for (EventRef at{thread, 0}; at.index < side->history(thread).size() && maximum != 0;
         ++at.index) {
      const std::size_t count =
          writes_memory(*side, at, ptx::RecordedSpace::Global) ? side->site(at).op->modes.count : 0;
      for (std::uint16_t element = 0; element < count && maximum != 0; ++element) {
        Location in_a = side->location_of({at, element});
        in_a.address = side == &sides_.a ? in_a.address : sides_.address_in_a(in_a.address);
        Location in_b = in_a;
        in_b.address = sides_.address_in_b(in_a.address);
        if (!sides_.are_same(sides_.a.bits_after(in_a).value_or(0),
                             sides_.b.bits_after(in_b).value_or(0))) {
          follow_output(in_a);
          --maximum;
        }
      }
    }
  }
}

void Walk::start_from_output(std::uint64_t address) {
  const Location byte{.address = address, .size = 1};
  trace_writers(byte);
  follow_output(byte);
}

void Walk::start_from_hidden_stores(std::uint64_t thread) {
  sides_.trace_around(thread);
  follow_shared_stores(thread, UINT32_MAX, {});
}

/// Traces the blocks whose stores to the location differ, and a few blocks that store to it at all.
void Walk::trace_writers(const Location& in_a) {
  constexpr std::size_t max_watches = 16;
  constexpr std::size_t max_blocks = 2;
  const auto place = sides_.a.resolve(in_a.address);
  const auto buffer_b = place ? sides_.buffer_in_b(place->buffer) : std::nullopt;
  if (!buffer_b || watched_.size() == max_watches || !watched_.insert(in_a.address).second) {
    return;
  }
  const ByteRange bytes{place->offset, place->offset + in_a.size};
  const Blob of_a = sides_.a.tracer().hashes_within(place->buffer, bytes).value_or(Blob());
  const Blob of_b = sides_.b.tracer().hashes_within(*buffer_b, bytes).value_or(Blob());
  std::vector<std::uint64_t> threads =
      compare_hashes(of_a, of_b, sides_.a.block_size(), max_blocks).threads;
  for (const auto& [side, hashes] : {std::pair(&sides_.a, of_a), {&sides_.b, of_b}}) {
    std::ranges::copy(
        compare_hashes(hashes, Blob(hashes.size()), side->block_size(), max_blocks).threads,
        std::back_inserter(threads));
  }
  for (const std::uint64_t thread : threads) {
    sides_.trace_around(thread);
  }
}

void Walk::follow_output(const Location& in_a) {
  Location in_b = in_a;
  in_b.address = sides_.address_in_b(in_a.address);
  symptom_ = symptom_.value_or(in_a);
  if (!followed_outputs_.insert(in_a.address).second) {
    return;
  }
  Provenances a = sides_.a.provenance_of_output(in_a);
  Provenances b = sides_.b.provenance_of_output(in_b);
  if (a.is_contradicted || b.is_contradicted) {
    trace_writers(in_a);
    a = sides_.a.provenance_of_output(in_a);
    b = sides_.b.provenance_of_output(in_b);
  }
  if (!a.atomics.empty() || !b.atomics.empty()) {
    follow_atomics(a, b, std::nullopt);
    return;
  }
  const bool is_accounted_for = follow_stores(a, b, std::nullopt);
  Divergence at_stores{
      .a = first_of(a.stores), .b = first_of(b.stores), .rank = Divergence::Rank::Possible};
  if (!at_stores.a && !at_stores.b) {
    return;
  }
  if ((a.conflicting || b.conflicting) && !are_same_threads(a.stores, b.stores)) {
    add_order(at_stores, a.conflicting ? sides_.a : sides_.b,
              a.conflicting ? *a.conflicting : *b.conflicting, {});
  } else if (at_stores.a && at_stores.b && !are_same_threads(a.stores, b.stores) &&
             !sides_.is_one_build() && !is_accounted_for) {
    at_stores.kind = DivergenceClass::Code;
    at_stores.why = "different threads store this element in the two builds";
    add(at_stores, {});
  } else if (a.is_contradicted || b.is_contradicted) {
    // This also happens if the traced run is not the run that produced the outputs.
    at_stores.rank = Divergence::Rank::Placement;
    at_stores.why = "the output is not what this store wrote, and no later store was traced";
    add(at_stores, {});
  }
}

bool Walk::follow_stores_of_builds(const Provenances& a, const Provenances& b,
                                   const std::optional<Pair>& load) {
  const Context context = load ? load->context : Context{};
  const bool compares_addresses = !load || addresses_compare(*load);
  if (are_same_threads(a.stores, b.stores)) {
    for (std::size_t i = 0; i < std::min(a.stores.size(), b.stores.size()); ++i) {
      enqueue(a.stores[i], b.stores[i], context);
    }
    return false;
  }
  if (a.stores.empty() || b.stores.empty()) {
    follow_lone_write(a.stores.empty() ? sides_.b : sides_.a,
                      (a.stores.empty() ? b : a).stores.front(), compares_addresses, context);
    return true;
  }
  const auto follow_if_moved = [&](const Timeline& side, ValueRef store) {
    const auto moved = moved_write(side, store, context);
    if (!moved || !sides_.are_same(sides_.a.bits(moved->a), sides_.b.bits(moved->b))) {
      return false;
    }
    explain_address(*moved);
    return true;
  };
  return compares_addresses && (follow_if_moved(sides_.a, a.stores.front()) ||
                                follow_if_moved(sides_.b, b.stores.front()));
}

/// Returns true if it has explained why different threads store the value in the two builds.
bool Walk::follow_stores(const Provenances& a, const Provenances& b,
                         const std::optional<Pair>& load) {
  if (!sides_.is_one_build()) {
    return follow_stores_of_builds(a, b, load);
  }
  const Context context = load ? load->context : Context{};
  for (const bool is_a : {true, false}) {
    const Timeline& side = is_a ? sides_.a : sides_.b;
    for (const ValueRef& store : (is_a ? a : b).stores) {
      sides_.trace_around(store.event.thread);
      if (const auto other =
              (is_a ? sides_.b : sides_.a).find(store.event.thread, side.event(store.event))) {
        enqueue(is_a ? store : ValueRef{*other, store.index},
                is_a ? ValueRef{*other, store.index} : store, context);
      } else {
        follow_paths(store.event.thread);
      }
    }
  }
  return false;
}

/// Whether the addresses are comparable: builds may lay out shared and local memory differently.
bool Walk::addresses_compare(const Pair& pair) const {
  const Location a = sides_.a.location_of(pair.a);
  return a.space == ptx::RecordedSpace::Global || a.address == sides_.b.location_of(pair.b).address;
}

/// Returns false if both sides access the same location, as far as can be told.
bool Walk::follow_address(const Pair& pair) {
  const Location a = sides_.a.location_of(pair.a);
  const Location b = sides_.b.location_of(pair.b);
  const bool is_global = a.space == ptx::RecordedSpace::Global;
  if (sides_.are_same(a.address, b.address) || sides_.a.site(pair.a.event).passes_argument() ||
      (!is_global && !sides_.is_one_build() && !sides_.load_each_others_elements(pair.a, pair.b))) {
    return false;
  }
  explain_address(pair);
  return is_global || !sides_.is_one_build();
}

void Walk::explain_address(const Pair& pair) {
  const auto follow = [&](Walk& walk) {
    if (sides_.a.site(pair.a.event).first_stored() == 1 &&
        sides_.b.site(pair.b.event).first_stored() == 1) {
      Pair of_address = pair;
      of_address.context.is_address = true;
      walk.follow_input(of_address, 0, 0);
    }
  };
  follow(*this);
  const Location a = sides_.a.location_of(pair.a);
  if (sides_.is_one_build() || is_aside_ ||
      (a.space == ptx::RecordedSpace::Global && !sides_.a.resolve(a.address))) {
    return;
  }
  // An index computed from a float or an atomic may differ even if the code is correct.
  if (std::ranges::none_of(look_aside(follow), [](const Divergence& each) {
        return is_allowed(each.kind) && each.rank != Divergence::Rank::Placement;
      })) {
    add(pair, DivergenceClass::Code, "the builds access different elements here",
        Divergence::Rank::Cause);
  }
}

void Walk::visit_store(const Pair& pair) {
  if (!sides_.a.event(pair.a.event).is_executed) {
    return;
  }
  follow_address(pair);
  if (sides_.are_same(sides_.a.bits(pair.a), sides_.b.bits(pair.b))) {
    return;
  }
  const std::size_t input_a = sides_.a.site(pair.a.event).first_stored() + pair.a.index;
  const std::size_t input_b = sides_.b.site(pair.b.event).first_stored() + pair.b.index;
  if (follow_input(pair, input_a, input_b)) {
    return;
  }
  // Only a trace of memory accesses alone gets here. Its other steps are recomputed on the CPU, and
  // one side stored a different value from theirs.
  const std::uint64_t mask = ptx::mask_of(sides_.a.site(pair.a.event).type_of_value(0));
  const bool blames_a =
      (sides_.a.inputs(pair.a.event)[input_a].bits & mask) != sides_.a.bits(pair.a);
  Timeline& side = blames_a ? sides_.a : sides_.b;
  const ValueRef store = blames_a ? pair.a : pair.b;
  Divergence divergence = blame_steps_before(side, store, side.side(), side.bits(store), false);
  divergence.a = pair.a;
  divergence.b = pair.b;
  add(std::move(divergence), pair.context);
}

void Walk::visit_load(const Pair& pair) {
  if (follow_address(pair)) {
    return;
  }
  const Location in_a = sides_.a.location_of(pair.a);
  Provenances a = sides_.a.provenance_of_load(pair.a);
  Provenances b = sides_.b.provenance_of_load(pair.b);
  if (in_a.space == ptx::RecordedSpace::Global && (a.is_contradicted || b.is_contradicted)) {
    trace_writers(in_a);
    a = sides_.a.provenance_of_load(pair.a);
    b = sides_.b.provenance_of_load(pair.b);
  }
  if (!a.atomics.empty() || !b.atomics.empty()) {
    follow_atomics(a, b, pair);
    return;
  }
  const bool is_accounted_for = follow_stores(a, b, pair);
  if (!is_accounted_for || a.conflicting || b.conflicting || a.has_unstored_bytes ||
      b.has_unstored_bytes) {
    explain_load(pair, a, b);
  }
}

/// Explains a load from global, parameter or constant memory that no thread has stored to.
void Walk::explain_unstored_load(const Pair& pair) {
  const std::string already_differed = "what it loads already differed before the launch";
  if (sides_.a.event(pair.a.event).space == ptx::RecordedSpace::Other) {
    follow_inputs(pair);
    add(pair, DivergenceClass::Inputs, already_differed, Divergence::Rank::Possible);
  } else if (sides_.a.bits_before(sides_.a.location_of(pair.a))) {
    add(pair, DivergenceClass::Inputs, already_differed, Divergence::Rank::Cause);
  } else {
    add(pair, DivergenceClass::Unwritten, "it loads from outside every buffer",
        Divergence::Rank::Cause);
  }
}

void Walk::explain_load(const Pair& pair, const Provenances& a, const Provenances& b) {
  using enum Divergence::Rank;
  const ptx::RecordedSpace space = sides_.a.event(pair.a.event).space;
  const bool is_from_inputs =
      space == ptx::RecordedSpace::Global || space == ptx::RecordedSpace::Other;
  const bool is_unseen =
      (space != ptx::RecordedSpace::Local && sides_.a.kernel().has_hidden_stores()) ||
      !sides_.a.is_whole_around(pair.a.event.thread);
  const bool saw_other_stores =
      !are_same_threads(a.stores, b.stores) ||
      (sides_.is_one_build() && !a.stores.empty() && a.stores.front() != b.stores.front());
  if ((a.conflicting || b.conflicting) && saw_other_stores) {
    add_order({.a = pair.a, .b = pair.b}, a.conflicting ? sides_.a : sides_.b,
              a.conflicting ? *a.conflicting : *b.conflicting, pair.context);
  } else if (is_from_inputs && a.stores.empty() && b.stores.empty() && !a.is_contradicted &&
             !b.is_contradicted) {
    explain_unstored_load(pair);
  } else if (!is_from_inputs && (a.has_unstored_bytes || b.has_unstored_bytes) && !is_unseen) {
    add(pair, DivergenceClass::Unwritten,
        fmt::format("it loads {} memory that nothing has written",
                    space == ptx::RecordedSpace::Shared ? "shared" : "local"),
        a.has_unstored_bytes && b.has_unstored_bytes ? Cause : Possible);
  } else if ((a.is_contradicted || b.is_contradicted) && !is_unseen && !a.conflicting &&
             !b.conflicting) {
    add(pair, DivergenceClass::Unexplained,
        fmt::format("the machine code does not do what its PTX says: {} loads a value that memory "
                    "does not hold",
                    (a.is_contradicted ? sides_.a : sides_.b).side().label),
        Possible);
  } else if (saw_other_stores && !sides_.is_one_build()) {
    add(pair, DivergenceClass::Code, "the builds load what different threads stored", Possible);
  } else {
    add(pair, DivergenceClass::Undetermined,
        "what it loads differs, and the trace does not show why", Placement);
  }
}

/// Only the checkers know whether fences or flags put two accesses in order.
void Walk::add_order(Divergence divergence, const Timeline& side, ValueRef conflicting,
                     const Context& context) {
  const bool is_race = has_race_();
  divergence.kind = is_race ? DivergenceClass::Race : DivergenceClass::Atomics;
  divergence.rank = is_race ? Divergence::Rank::Cause : Divergence::Rank::Timing;
  divergence.why =
      is_race ? "another thread stores to the same address, and nothing orders the two stores"
              : "it depends on which of two threads comes first, which their synchronisation "
                "leaves open";
  Finding other;
  set_place(other, side.side().launch, side.kernel(), side.site(conflicting.event).origin,
            conflicting.event.thread);
  divergence.other = {other.file, other.line, other.ptx_line, other.block, other.thread};
  add(std::move(divergence), context);
}

/// The address is unknown, so any store to the block's shared memory may be the one that was read.
void Walk::follow_shared_stores(std::uint64_t thread, std::uint32_t last_epoch,
                                const Context& context) {
  const ThreadRange block = sides_.a.block_of(thread);
  const auto [followed, is_new] = followed_epochs_.try_emplace(block.first, last_epoch);
  if (!sides_.is_one_build() || (!is_new && followed->second >= last_epoch)) {
    return;
  }
  followed->second = last_epoch;
  for (std::uint64_t each = block.first; each < block.end(); ++each) {
    for (EventRef at{each, 0};
         at.index < sides_.a.history(each).size() && sides_.a.event(at).epoch <= last_epoch;
         ++at.index) {
      const ptx::TraceSite& site = sides_.a.site(at);
      const bool hands_over = site.role == ptx::Role::UntracedStore && !site.is(ptx::Opcode::Cp);
      if (hands_over || writes_memory(sides_.a, at, ptx::RecordedSpace::Shared)) {
        if (const auto other = sides_.b.find(each, sides_.a.event(at))) {
          follow_inputs({{at}, {*other}, context});
        }
      }
    }
  }
}

}  // namespace ptxstep
