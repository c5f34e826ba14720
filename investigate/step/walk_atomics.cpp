// The part of Walk that tells whether the order of atomics accounts for a difference.

#include <algorithm>
#include <cmath>
#include <set>

#include "investigate/step/numbers.hpp"
#include "investigate/step/walk.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep {
namespace {

/// Returns a key that is equal for two writes that have the same effect, however they are spelt.
std::string operation_of(const ptx::TraceSite& site) {
  const ptx::Type type = site.op->modes.type;
  using enum ptx::Modifier;
  for (const ptx::Modifier operation : {Add, And, Cas, Dec, Exch, Inc, Max, Min, Or, Xor}) {
    if (site.has(operation)) {
      const bool type_matters = ptx::is_float(type) || operation == Max || operation == Min;
      return fmt::format("{} {}", static_cast<int>(operation),
                         type_matters ? static_cast<int>(type) : -1);
    }
  }
  return "store";
}

/// Whether some other order of the writes could leave another value for the reader, or at the end.
bool order_matters(const Timeline& side, const std::vector<ValueRef>& writes,
                   const std::optional<EventRef>& reader) {
  if (reader && (side.site(*reader).role == ptx::Role::Atomic ||
                 side.event(*reader).space != ptx::RecordedSpace::Shared)) {
    return true;
  }
  std::set<std::string> operations;
  std::optional<std::uint32_t> last_store;
  std::uint32_t first_atomic = UINT32_MAX;
  for (const ValueRef& write : writes) {
    const ptx::TraceSite& site = side.site(write.event);
    const std::uint32_t epoch = side.event(write.event).epoch;
    if (site.role == ptx::Role::Store) {
      last_store = std::max(last_store.value_or(0), epoch);
      continue;
    }
    if (ptx::is_float(site.op->modes.type) || site.has(ptx::Modifier::Cas) ||
        site.has(ptx::Modifier::Exch) || site.has(ptx::Modifier::Inc) ||
        site.has(ptx::Modifier::Dec) || (reader && epoch >= side.event(*reader).epoch)) {
      return true;
    }
    first_atomic = std::min(first_atomic, epoch);
    operations.insert(operation_of(site));
  }
  return operations.size() > 1 || (last_store && (!reader || *last_store >= first_atomic));
}

/// Whether two sums of floats lie too far apart for rounding. Not every term need have been traced,
/// so the bound is loose.
bool sums_lie_far_apart(Pairing& sides, const std::vector<ValueRef>& writes) {
  const ptx::TraceSite& first = sides.a.site(writes.front().event);
  const ptx::Type type = first.op->modes.type;
  Location location = sides.a.location_of(writes.front());
  const std::uint64_t of_a = sides.a.bits_after(location).value_or(0);
  location.address = sides.address_in_b(location.address);
  const auto sums = real_pair(of_a, sides.b.bits_after(location).value_or(0), type);
  if (type != ptx::Type::F32 && type != ptx::Type::F64) {
    return false;
  }
  double largest = std::min(std::abs(sums->a), std::abs(sums->b));
  for (const ValueRef& write : writes) {
    if (!sides.a.site(write.event).has(ptx::Modifier::Add)) {
      return false;
    }
    const std::uint64_t term = sides.a.inputs(write.event).back().bits;
    largest = std::max(largest, std::abs(ptx::real_value(term, sums->type)));
  }
  return std::abs(sums->a - sums->b) > 0x1p-6 * largest;
}

}  // namespace

/// Pairs each thread's writes in program order. Returns false if some write has no partner.
bool Walk::follow_atomic_writes(std::vector<ValueRef> a, std::vector<ValueRef> b,
                                bool compares_addresses, const Context& context) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  bool all_match = true;
  for (auto in_a = a.begin(), in_b = b.begin(); in_a != a.end() || in_b != b.end();) {
    const std::uint64_t thread_a = in_a != a.end() ? in_a->event.thread : UINT64_MAX;
    const std::uint64_t thread_b = in_b != b.end() ? in_b->event.thread : UINT64_MAX;
    if (thread_a != thread_b) {
      all_match = false;
      follow_lone_write(thread_a < thread_b ? sides_.a : sides_.b,
                        thread_a < thread_b ? *in_a++ : *in_b++, compares_addresses, context);
      continue;
    }
    const Pair pair{*in_a++, *in_b++, context};
    const ptx::TraceSite& site_a = sides_.a.site(pair.a.event);
    const ptx::TraceSite& site_b = sides_.b.site(pair.b.event);
    // A loop around `cas` retries a varying number of times, which shifts the pairs.
    if (sides_.is_one_build() || operation_of(site_a) == operation_of(site_b) ||
        (site_a.has(ptx::Modifier::Cas) || site_b.has(ptx::Modifier::Cas))) {
      follow_inputs(pair);
    } else {
      add(pair, DivergenceClass::Code, "the builds update this element in different ways",
          Divergence::Rank::Cause);
    }
  }
  return all_match;
}

void Walk::follow_atomics(const Provenances& a, const Provenances& b,
                          const std::optional<Pair>& load) {
  const Context context = load ? load->context : Context{};
  const std::vector<ValueRef>& of_a = a.atomics.empty() ? a.stores : a.atomics;
  const std::vector<ValueRef>& of_b = b.atomics.empty() ? b.stores : b.atomics;
  Divergence divergence{.a = load ? load->a : first_of(of_a), .b = load ? load->b : first_of(of_b)};
  const auto [followed, is_new] =
      followed_atomics_.try_emplace({first_of(of_a), first_of(of_b), of_a.size() + of_b.size()});
  if (is_new) {
    followed->second = follow_atomic_writes(of_a, of_b, !load || addresses_compare(*load), context);
  }
  // The order of atomics can change which of them run only if the kernel reads their results.
  const bool order_may_explain =
      followed->second
          ? order_matters(sides_.a, of_a, load ? std::optional(load->a.event) : std::nullopt) &&
                (load || !sums_lie_far_apart(sides_, of_a))
          : sides_.a.kernel().reads_atomic_results() || sides_.b.kernel().reads_atomic_results();
  if (starts_from_other_inputs(of_a)) {
    divergence.kind = DivergenceClass::Inputs;
    divergence.why = "what it updates already differed before the launch";
  } else if (order_may_explain) {
    divergence.kind = DivergenceClass::Atomics;
    divergence.why = "the same atomics took effect in another order, which is not fixed";
    divergence.rank = Divergence::Rank::Timing;
  } else {
    divergence.why =
        "atomics compute this element, but their order does not account for the difference";
    divergence.rank = Divergence::Rank::Placement;
  }
  add(std::move(divergence), context);
}

bool Walk::starts_from_other_inputs(const std::vector<ValueRef>& writes_of_a) {
  const auto overwrites = [&](const ValueRef& write) {
    const ptx::TraceSite& site = sides_.a.site(write.event);
    return site.role == ptx::Role::Store || site.has(ptx::Modifier::Exch);
  };
  if (writes_of_a.empty() || std::ranges::any_of(writes_of_a, overwrites)) {
    return false;
  }
  Location location = sides_.a.location_of(writes_of_a.front());
  const auto of_a = sides_.a.bits_before(location);
  location.address = sides_.address_in_b(location.address);
  const auto of_b = sides_.b.bits_before(location);
  return of_a && of_b && !sides_.are_same(*of_a, *of_b);
}

}  // namespace ptxstep
