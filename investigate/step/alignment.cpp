#include "investigate/step/alignment.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "investigate/step/numbers.hpp"

namespace ptxstep {
namespace {

using ptx::Role;
using ptx::TracedValue;

ptx::Opcode family_of(const ptx::TraceSite& site) {
  const bool is_sum =
      site.is(ptx::Opcode::Add, ptx::Opcode::Sub, ptx::Opcode::Fma, ptx::Opcode::Mad);
  return is_sum ? ptx::Opcode::Add : site.uses->opcode;
}

bool is_commutative(const ptx::TraceSite& site) {
  return site.is(ptx::Opcode::Add, ptx::Opcode::And, ptx::Opcode::Fma, ptx::Opcode::Mad,
                 ptx::Opcode::Max, ptx::Opcode::Min, ptx::Opcode::Mul, ptx::Opcode::Or,
                 ptx::Opcode::Xor);
}

/// The instructions of one side that are aligned so far, and their inputs that are still unmatched.
struct Frontier {
  Timeline& side;
  std::uint64_t thread;
  std::vector<EventRef>& instructions;
  std::vector<TracedValue> values{};

  EventRef maker_of(const TracedValue& value) const { return {thread, value.producer}; }
  bool is_computed(const TracedValue& value) const {
    return value.producer != ptx::no_event && side.site(maker_of(value)).role == Role::Compute;
  }

  void take_in(EventRef at) {
    instructions.push_back(at);
    for (const TracedValue& input : side.inputs(at)) {
      values.push_back(original_of(side, thread, input));
    }
  }

  void expand(std::size_t i) {
    const EventRef producer = maker_of(values[i]);
    values.erase(values.begin() + static_cast<std::ptrdiff_t>(i));
    if (std::ranges::count(instructions, producer) == 0) {
      take_in(producer);
    }
  }

  /// Replaces each product in a sum by its factors, so that fused and unfused sums match.
  void expand_products() {
    const std::size_t own_inputs =
        family_of(side.site(instructions.front())) == ptx::Opcode::Add ? values.size() : 0;
    for (std::size_t i = own_inputs; i-- > 0;) {
      const bool is_addend = own_inputs == 2 || i == 2;
      if (is_addend && is_computed(values[i]) &&
          side.site(maker_of(values[i])).is(ptx::Opcode::Mul)) {
        expand(i);
      }
    }
  }

  /// Chooses the latest computed value, preferring the first instruction's source line. Returns
  /// whether the value is on that line, and its index.
  std::optional<std::pair<bool, std::size_t>> next_to_expand() const {
    std::optional<std::tuple<bool, std::uint32_t, std::size_t>> best;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (is_computed(values[i])) {
        const bool is_near = side.site(maker_of(values[i])).origin.line ==
                             side.site(instructions.front()).origin.line;
        best = std::max(best, std::optional(std::tuple(is_near, values[i].producer, i)));
      }
    }
    return best ? std::optional(std::pair(std::get<0>(*best), std::get<2>(*best))) : std::nullopt;
  }

  bool holds(std::uint64_t bits) const {
    return std::ranges::count(values, bits, &TracedValue::bits) != 0;
  }
};

class Aligner {
 public:
  Aligner(Pairing& sides, ValueRef a, ValueRef b)
      : sides_(sides),
        result_a_(a),
        result_b_(b),
        a_{sides.a, a.event.thread, alignment_.a},
        b_{sides.b, b.event.thread, alignment_.b} {}

  Alignment run() {
    start(a_, result_a_);
    start(b_, result_b_);
    if (one_follows_from_the_other()) {
      return std::move(alignment_);
    }
    if (sides_.a.site(result_a_.event).form == sides_.b.site(result_b_.event).form &&
        a_.values.size() == b_.values.size()) {
      match_by_position();
    } else {
      match_by_value();
    }
    return std::move(alignment_);
  }

 private:
  static void start(Frontier& frontier, ValueRef value) {
    if (frontier.side.site(value.event).role == Role::Compute) {
      frontier.take_in(value.event);
    } else {
      frontier.instructions.push_back(value.event);
      frontier.values.push_back(frontier.side.results(value.event)[value.index]);
    }
  }

  bool one_follows_from_the_other() {
    const std::uint64_t bits_a = sides_.a.bits(result_a_);
    const std::uint64_t bits_b = sides_.b.bits(result_b_);
    const auto repeats_on = [&](const Frontier& longer, const Frontier& shorter,
                                std::uint64_t bits) {
      const auto found = std::ranges::find(longer.values, bits, &TracedValue::bits);
      return found != longer.values.end() && !shorter.holds(bits) && longer.is_computed(*found) &&
             family_of(longer.side.site(longer.maker_of(*found))) ==
                 family_of(longer.side.site(longer.instructions.front())) &&
             !are_roughly_equal(bits_a, bits_b,
                                sides_.a.site(result_a_.event).type_of_value(result_a_.index));
    };
    alignment_.is_extra_round = bits_a != bits_b &&
                                sides_.are_on_same_line(result_a_.event, result_b_.event) &&
                                (repeats_on(a_, b_, bits_b) || repeats_on(b_, a_, bits_a));
    return alignment_.is_extra_round;
  }

  void add_pair(const TracedValue& of_a, const TracedValue& of_b) {
    if (of_a.producer == ptx::no_event || of_b.producer == ptx::no_event) {
      alignment_.has_unmatched_input = true;
    } else {
      alignment_.differing_inputs.push_back(
          {{a_.maker_of(of_a), of_a.index}, {b_.maker_of(of_b), of_b.index}});
    }
  }

  /// Returns the relative difference: 0 for equal values, and 2 if they cannot be compared.
  double distance(const TracedValue& of_a, const TracedValue& of_b) const {
    if (sides_.are_same(of_a.bits, of_b.bits)) {
      return 0;
    }
    if (of_a.producer == ptx::no_event || of_b.producer == ptx::no_event) {
      return 2;
    }
    const auto pair =
        real_pair(of_a.bits, of_b.bits, sides_.a.site(a_.maker_of(of_a)).type_of_value(of_a.index));
    const double relative =
        pair ? std::abs(pair->a - pair->b) / (std::abs(pair->a) + std::abs(pair->b)) : 1;
    return std::isnan(relative) ? 1 : relative;
  }

  void match_by_position() {
    std::vector<TracedValue>& x = a_.values;
    std::vector<TracedValue>& y = b_.values;
    for (std::size_t i = 0; i < x.size(); ++i) {
      std::tie(x[i], y[i]) = originals_of(sides_, a_.thread, sides_.a.inputs(result_a_.event)[i],
                                          b_.thread, sides_.b.inputs(result_b_.event)[i]);
    }
    if (is_commutative(sides_.a.site(result_a_.event)) &&
        distance(x[0], y[1]) + distance(x[1], y[0]) < distance(x[0], y[0]) + distance(x[1], y[1])) {
      std::swap(y[0], y[1]);
    }
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!sides_.are_same(x[i].bits, y[i].bits)) {
        add_pair(x[i], y[i]);
      }
    }
  }

  bool correspond(const TracedValue& of_a, const TracedValue& of_b) const {
    if (of_a.producer == ptx::no_event || of_b.producer == ptx::no_event) {
      return false;
    }
    const ptx::TraceSite& x = sides_.a.site(a_.maker_of(of_a));
    const ptx::TraceSite& y = sides_.b.site(b_.maker_of(of_b));
    if (x.role != Role::Compute || y.role != Role::Compute) {
      return x.role == y.role;
    }
    const bool ends_earlier_line = x.origin.line != sides_.a.site(result_a_.event).origin.line &&
                                   y.origin.line != sides_.b.site(result_b_.event).origin.line &&
                                   x.type_of_value(of_a.index) == y.type_of_value(of_b.index);
    return sides_.are_on_same_line(a_.maker_of(of_a), b_.maker_of(of_b)) &&
           (family_of(x) == family_of(y) || ends_earlier_line);
  }

  /// Removes the closest pair of equal or corresponding values. Returns false if there is none.
  bool remove_best_pair() {
    std::optional<std::tuple<double, std::size_t, std::size_t>> best;
    for (std::size_t i = 0; i < a_.values.size(); ++i) {
      for (std::size_t j = 0; j < b_.values.size(); ++j) {
        const std::tuple candidate(distance(a_.values[i], b_.values[j]), i, j);
        if ((std::get<0>(candidate) == 0 || correspond(a_.values[i], b_.values[j])) &&
            (!best || candidate < *best)) {
          best = candidate;
        }
      }
    }
    if (best) {
      const auto [unlikeness, i, j] = *best;
      if (unlikeness != 0) {
        add_pair(a_.values[i], b_.values[j]);
      }
      matched_.insert({a_.values[i].bits, b_.values[j].bits});
      a_.values.erase(a_.values.begin() + static_cast<std::ptrdiff_t>(i));
      b_.values.erase(b_.values.begin() + static_cast<std::ptrdiff_t>(j));
    }
    return best.has_value();
  }

  void match_by_value() {
    constexpr std::size_t max_instructions = 96;
    a_.expand_products();
    b_.expand_products();
    while (alignment_.a.size() + alignment_.b.size() < max_instructions) {
      while (remove_best_pair()) {
      }
      for (Frontier* frontier : {&a_, &b_}) {
        std::erase_if(frontier->values,
                      [&](const TracedValue& value) { return matched_.contains(value.bits); });
      }
      const auto of_a = a_.next_to_expand();
      const auto of_b = b_.next_to_expand();
      if (!of_a && !of_b) {
        break;
      }
      const bool takes_a =
          of_a &&
          (!of_b ||
           (of_a->first != of_b->first ? of_a->first : alignment_.a.size() <= alignment_.b.size()));
      (takes_a ? a_ : b_).expand((takes_a ? of_a : of_b)->second);
    }
    alignment_.has_unmatched_input |= !a_.values.empty() || !b_.values.empty();
  }

  Pairing& sides_;
  ValueRef result_a_;
  ValueRef result_b_;
  Alignment alignment_;
  Frontier a_;
  Frontier b_;
  std::set<std::uint64_t> matched_;
};

}  // namespace

TracedValue original_of(Timeline& side, std::uint64_t thread, TracedValue input) {
  while (input.producer != ptx::no_event) {
    const EventRef producer{thread, input.producer};
    const ptx::TraceSite& site = side.site(producer);
    std::optional<TracedValue> copied;
    if (site.is(ptx::Opcode::Mov, ptx::Opcode::Cvta) && site.role == Role::Compute &&
        site.inputs.size() == 1) {
      copied = side.inputs(producer).front();
    } else if (site.role == Role::Load && side.event(producer).space == ptx::RecordedSpace::Local) {
      if (const auto stores = side.provenance_of_load({producer, input.index}).stores;
          stores.size() == 1) {
        copied = side.inputs(
            stores[0].event)[side.site(stores[0].event).first_stored() + stores[0].index];
      }
    }
    if (!copied || copied->bits != input.bits) {
      break;
    }
    input = *copied;
  }
  return input;
}

std::pair<TracedValue, TracedValue> originals_of(Pairing& sides, std::uint64_t thread_a,
                                                 TracedValue a, std::uint64_t thread_b,
                                                 TracedValue b) {
  if (a.bits != b.bits && a.producer != ptx::no_event && b.producer != ptx::no_event &&
      sides.a.event({thread_a, a.producer}).space == ptx::RecordedSpace::Local &&
      sides.load_each_others_elements({{thread_a, a.producer}, a.index},
                                      {{thread_b, b.producer}, b.index})) {
    return {a, b};
  }
  return {original_of(sides.a, thread_a, a), original_of(sides.b, thread_b, b)};
}

Alignment align(Pairing& sides, ValueRef a, ValueRef b) { return Aligner(sides, a, b).run(); }

}  // namespace ptxstep
