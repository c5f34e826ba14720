// The part of alignment.hpp that says how two builds' instructions differ.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "investigate/step/alignment.hpp"
#include "investigate/step/numbers.hpp"
#include "investigate/step/untraced.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep {
namespace {

/// A summary of the arithmetic in one side's aligned instructions.
struct Arithmetic {
  std::size_t fused = 0;
  bool only_multiplies_and_adds = true;
  bool flushes = false;
  bool approximates = false;
  bool meets_subnormal = false;
  double largest = 0;  ///< The largest magnitude of any product or sum.
};

void note_values(Arithmetic& facts, const Timeline& side, EventRef at) {
  const ptx::TraceSite& site = side.site(at);
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    facts.meets_subnormal |= is_subnormal(side.inputs(at)[i].bits, site.inputs[i].type);
  }
  for (const ptx::TracedValue& result : side.results(at)) {
    const ptx::Type type = site.type_of_value(result.index);
    facts.meets_subnormal |= is_subnormal(result.bits, type);
    for (const std::uint64_t other : {result.bits, ~result.bits}) {
      if (const auto pair = real_pair(result.bits, other, type)) {
        facts.largest = std::max(facts.largest, std::abs(pair->a));
      }
    }
  }
}

Arithmetic arithmetic_of(const Timeline& side, const std::vector<EventRef>& instructions) {
  Arithmetic facts;
  for (const EventRef& at : instructions) {
    const ptx::TraceSite& site = side.site(at);
    facts.fused += site.is(ptx::Opcode::Fma, ptx::Opcode::Mad) ? 1 : 0;
    facts.only_multiplies_and_adds &=
        site.is(ptx::Opcode::Add, ptx::Opcode::Fma, ptx::Opcode::Mad, ptx::Opcode::Mov,
                ptx::Opcode::Mul, ptx::Opcode::Neg, ptx::Opcode::Sub);
    facts.approximates |= site.is_approximate;
    facts.flushes |= site.has(ptx::Modifier::Ftz);
    note_values(facts, side, at);
  }
  return facts;
}

/// The approximate instructions of one side, on the source lines of either side's events.
std::set<std::string> approximations_of(const Pairing& sides, const Timeline& side,
                                        const std::vector<EventRef>& of_a,
                                        const std::vector<EventRef>& of_b) {
  const bool is_a = &side == &sides.a;
  std::set<std::string> opcodes;
  for (const ptx::TraceSite* site : side.kernel().approximate_sites()) {
    const auto is_beside_own = [&](EventRef at) {
      return side.site(at).origin.line == site->origin.line;
    };
    const auto is_beside_others = [&](EventRef at) {
      return is_a ? sides.are_on_same_line(*site, sides.b.site(at))
                  : sides.are_on_same_line(sides.a.site(at), *site);
    };
    if (std::ranges::any_of(is_a ? of_a : of_b, is_beside_own) ||
        std::ranges::any_of(is_a ? of_b : of_a, is_beside_others)) {
      opcodes.insert(site->form);
    }
  }
  if (!opcodes.contains("ex2.approx.ftz.f32")) {
    opcodes.erase(std::string(ptx::range_reduction));
  }
  return opcodes;
}

std::multiset<std::string_view> all_approximations_of(const Timeline& side) {
  std::multiset<std::string_view> opcodes;
  for (const ptx::TraceSite* site : side.kernel().approximate_sites()) {
    opcodes.insert(site->form);
  }
  return opcodes;
}

/// The magnitudes of the floating-point constants on the source lines of these events.
std::set<double> constants_beside(const Timeline& side, const std::vector<EventRef>& events) {
  std::set<std::uint32_t> lines;
  for (const EventRef& at : events) {
    lines.insert(side.site(at).origin.line);
  }
  std::set<double> constants;
  for (const ptx::TraceSite& site : side.kernel().sites()) {
    if (site.origin.line == 0 || !lines.contains(site.origin.line)) {
      continue;
    }
    for (const ptx::ConstantUse& constant : site.uses->constants) {
      const ptx::Type type = constant.type == ptx::Type::B32 ? ptx::Type::F32 : constant.type;
      if (const auto real = real_pair(constant.bits, 0, type); real && std::isnormal(real->a)) {
        constants.insert(std::abs(real->a));
      }
    }
  }
  return constants;
}

/// Whether the builds have two constants that are close, but further apart than rounding explains.
/// Those are the user's, since a fast math function has only constants that change a base, and a
/// library's polynomial has no reason to come near any other.
bool has_mistyped_constant(const Pairing& sides, const std::vector<EventRef>& a,
                           const std::vector<EventRef>& b) {
  const std::set<double> of_a = constants_beside(sides.a, a);
  const std::set<double> of_b = constants_beside(sides.b, b);
  const std::set<double>& fewer = of_a.size() <= of_b.size() ? of_a : of_b;
  const std::set<double>& more = of_a.size() <= of_b.size() ? of_b : of_a;
  const auto lies_within = [](const auto& all, double value, double share) {
    return std::ranges::any_of(
        all, [&](double each) { return std::abs(each - value) <= share * value; });
  };
  constexpr std::array of_functions{std::numbers::log2e,
                                    std::numbers::ln2,
                                    std::numbers::log2e * 2,
                                    std::numbers::log10e * std::numbers::ln2,
                                    std::numbers::ln10 * std::numbers::log2e,
                                    0.5,
                                    1.0,
                                    2.0};
  return std::ranges::any_of(fewer, [&](double value) {
    return !lies_within(of_functions, value, 0x1p-22) && !lies_within(more, value, 0x1p-22) &&
           std::ranges::any_of(more, [&](double other) {
             return !fewer.contains(other) && lies_within(std::array{other}, value, 0x1p-3);
           });
  });
}

/// Whether flushing an operand or a result to zero can explain the difference between `a` and `b`.
bool may_be_flushed(const Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                    bool has_product) {
  const ptx::TraceSite& site = sides.a.site(a.event);
  const ptx::Type type = site.type_of_value(a.index);
  const auto results = real_pair(sides.a.bits(a), sides.b.bits(b), type);
  const auto is_extreme = [](double value) { return value == 0 || !std::isfinite(value); };
  return (results && (is_extreme(results->a) || is_extreme(results->b))) ||
         (!alignment.has_unmatched_input &&
          (has_product || sides.b.site(b.event).is(site.uses->opcode)));
}

/// Whether the second side computed the first side's result a few steps before `b`.
bool second_goes_further(const Pairing& sides, ValueRef a, ValueRef b) {
  constexpr std::size_t max_steps = 8;
  return std::ranges::any_of(steps_behind(sides.b, b.event, max_steps), [&](EventRef at) {
    return sides.are_on_same_line(a.event, at) && (sides.a.bits(a) == sides.b.bits({at}) ||
                                                   closeness_of(sides, a, {at}) == Closeness::Near);
  });
}

/// Whether the results differ by no more than the rounding of a product explains.
bool is_rounding_of_product(const RealPair& results, const Arithmetic& a, const Arithmetic& b) {
  const double largest = std::max(a.largest, b.largest);
  const double minimum = results.type == ElementType::F16 ? 0x1p-24 : 0x1p-133;
  return std::isinf(largest) ||
         std::abs(results.a - results.b) <= 4 * epsilon_of(results.type) * largest + minimum;
}

/// Returns the result of running the second side's instructions on the first side's inputs.
std::optional<std::uint64_t> result_with_adopted_inputs(Pairing& sides, ValueRef b,
                                                        const Alignment& alignment) {
  Timeline& side = sides.b;
  std::map<std::uint64_t, std::uint64_t> adopted;
  for (const auto& [in_a, in_b] : alignment.differing_inputs) {
    adopted[side.bits(in_b)] = sides.a.bits(in_a);
  }
  std::map<ValueRef, std::uint64_t> results;
  for (const EventRef& at : std::set(alignment.b.begin(), alignment.b.end())) {
    const ptx::TraceSite& site = side.site(at);
    std::vector<std::uint64_t> inputs;
    for (const ptx::TracedValue& input : side.inputs(at)) {
      const ptx::TracedValue original = original_of(side, at.thread, input);
      const auto made = results.find({{at.thread, original.producer}, original.index});
      const bool is_adopted = original.producer != ptx::no_event && adopted.contains(input.bits);
      const std::uint64_t given = is_adopted ? adopted.at(input.bits) : input.bits;
      inputs.push_back(made != results.end() ? made->second : given);
    }
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
      side.evaluator().set_input(site.inputs[i], 0, inputs[i]);
    }
    if (!side.evaluator().run(site)) {
      return std::nullopt;
    }
    for (const ptx::TracedValue& result : side.results(at)) {
      results[{at, result.index}] = side.evaluator().result(site, result.index);
    }
  }
  return results.at(b);
}

}  // namespace

bool differ_given_same_inputs(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment) {
  const ptx::TraceSite& site_a = sides.a.site(a.event);
  const ptx::TraceSite& site_b = sides.b.site(b.event);
  const bool is_same_step = site_a.is(ptx::Opcode::Setp) && site_b.is(ptx::Opcode::Setp)
                                ? site_a.uses->comparison == site_b.uses->comparison
                                : site_a.form == site_b.form;
  const auto is_far = [&](const std::pair<ValueRef, ValueRef>& input) {
    return closeness_of(sides, input.first, input.second) == Closeness::Far;
  };
  if ((is_same_step && !alignment.has_unmatched_input) || site_a.role != ptx::Role::Compute ||
      site_b.role != ptx::Role::Compute ||
      std::ranges::any_of(alignment.differing_inputs, is_far) ||
      other_approximation(sides, alignment.a, alignment.b)) {
    return false;
  }
  const Arithmetic of_a = arithmetic_of(sides.a, alignment.a);
  const Arithmetic of_b = arithmetic_of(sides.b, alignment.b);
  const auto adopted = result_with_adopted_inputs(sides, b, alignment);
  if (!adopted || *adopted == sides.a.bits(a) || of_a.approximates || of_b.approximates ||
      of_a.meets_subnormal || of_b.meets_subnormal) {
    return false;
  }
  const auto results = real_pair(sides.a.bits(a), *adopted, site_a.type_of_value(a.index));
  return !results ||
         (!std::isnan(results->a - results->b) && !is_rounding_of_product(*results, of_a, of_b));
}

std::optional<std::string> other_approximation(const Pairing& sides, const std::vector<EventRef>& a,
                                               const std::vector<EventRef>& b) {
  const std::set<std::string> in_a = approximations_of(sides, sides.a, a, b);
  const std::set<std::string> in_b = approximations_of(sides, sides.b, a, b);
  std::vector<std::string> own;
  std::ranges::set_symmetric_difference(in_a, in_b, std::back_inserter(own));
  // If both builds have the same approximate instructions overall, the lines were only mismatched.
  if (own.empty() || all_approximations_of(sides.a) == all_approximations_of(sides.b) ||
      has_mistyped_constant(sides, a, b)) {
    return std::nullopt;
  }
  return fmt::format(
      "the builds approximate this line differently: only {} uses {}",
      (in_a.contains(own.front()) ? sides.a : sides.b).side().label,
      own.front() == ptx::range_reduction ? "the library's accurate exponential" : own.front());
}

Closeness closeness_of(const Pairing& sides, ValueRef a, ValueRef b) {
  const ptx::Type type = sides.a.site(a.event).type_of_value(a.index);
  const auto results = real_pair(sides.a.bits(a), sides.b.bits(b), type);
  if (!results) {
    return Closeness::Far;
  }
  if (ulps_between(sides.a.bits(a), sides.b.bits(b), type).value_or(UINT64_MAX) <= 4) {
    return Closeness::Near;
  }
  // A sum that cancels keeps the errors of its terms.
  double scale = std::min(std::abs(results->a), std::abs(results->b));
  for (const auto& [side, at] : {std::pair(&sides.a, a.event), {&sides.b, b.event}}) {
    const ptx::TraceSite& site = side->site(at);
    if (site.is(ptx::Opcode::Add, ptx::Opcode::Sub, ptx::Opcode::Fma)) {
      const std::uint64_t term = side->inputs(at).back().bits >> results->shift;
      scale = std::max(scale, std::abs(ptx::real_value(term, results->type)));
    }
  }
  // These are the ISA's error bounds. Near zero, the bounds of sin, cos and lg2 are absolute.
  double relative = std::max(0x1p-15, 4 * epsilon_of(results->type));
  double absolute = 0;
  for (const Timeline* side : {&sides.a, &sides.b}) {
    for (const std::string& opcode : approximations_of(sides, *side, {a.event}, {b.event})) {
      if (opcode.starts_with("tanh")) {
        relative = std::max(relative, 0x1p-10);
      } else if (opcode.starts_with("sin") || opcode.starts_with("cos") ||
                 opcode.starts_with("lg2")) {
        absolute = 0x1p-19;
      }
    }
  }
  const double error = std::abs(results->a - results->b);
  if (!std::isfinite(error)) {
    return Closeness::Far;
  }
  if (error <= std::max(relative * scale, absolute)) {
    return Closeness::Near;
  }
  return error <= 0x1p-10 * scale ? Closeness::Rough : Closeness::Far;
}

Divergence classify_builds(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                           bool is_near) {
  const std::string& label_a = sides.a.side().label;
  const std::string& label_b = sides.b.side().label;
  const Arithmetic of_a = arithmetic_of(sides.a, alignment.a);
  const Arithmetic of_b = arithmetic_of(sides.b, alignment.b);
  const ptx::Type type = sides.a.site(a.event).type_of_value(a.index);
  const auto results = real_pair(sides.a.bits(a), sides.b.bits(b), type);
  const auto as = [&](DivergenceClass kind, std::string why) {
    return Divergence{kind, std::move(why), a, b};
  };
  const bool has_product = of_a.fused + of_b.fused != 0;
  if (of_a.flushes != of_b.flushes && (of_a.meets_subnormal || of_b.meets_subnormal) &&
      (is_near || may_be_flushed(sides, a, b, alignment, has_product))) {
    return as(DivergenceClass::Flush,
              fmt::format("{} flushes subnormal numbers to zero here, and {} keeps them",
                          of_a.flushes ? label_a : label_b, of_a.flushes ? label_b : label_a));
  }
  // One build may let ptxas choose whether to fuse, where the other uses fma or forbids fusing.
  const bool are_sums = of_a.only_multiplies_and_adds && of_b.only_multiplies_and_adds;
  if (results && are_sums && has_product && !alignment.has_unmatched_input &&
      !alignment.is_extra_round && is_rounding_of_product(*results, of_a, of_b)) {
    return as(
        DivergenceClass::Contraction,
        fmt::format(
            "{} fuses a multiply into this sum that {} rounds first; a compiler may do either",
            of_a.fused >= of_b.fused ? label_a : label_b,
            of_a.fused >= of_b.fused ? label_b : label_a));
  }
  if (auto why = is_near ? other_approximation(sides, alignment.a, alignment.b) : std::nullopt) {
    return as(DivergenceClass::Approximate, std::move(*why));
  }
  if (alignment.is_extra_round) {
    return as(DivergenceClass::ControlFlow, "one build runs this step once more than the other");
  }
  if (type == ptx::Type::Pred) {
    return as(DivergenceClass::ControlFlow, "the builds test different conditions here");
  }
  if (!sides.are_on_same_line(a.event, b.event) && second_goes_further(sides, a, b)) {
    Divergence divergence =
        as(DivergenceClass::Code, fmt::format("only {} takes this further step", label_b));
    divergence.is_placed_in_b = true;
    return divergence;
  }
  return as(DivergenceClass::Code,
            "the builds compute different things here, each as its own PTX says");
}

}  // namespace ptxstep
