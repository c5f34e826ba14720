// The half of alignment.hpp that says how two builds' instructions differ.

#include <algorithm>
#include <cmath>

#include "ptx/check/values.hpp"
#include "replay/step/alignment.hpp"
#include "replay/step/numbers.hpp"

namespace ptxstep {
namespace {

/// What matters about one side's aligned instructions.
struct Arithmetic {
  std::size_t fused = 0;
  bool only_multiplies_and_adds = true;
  bool flushes = false;
  bool meets_subnormal = false;
  double largest = 0;                    ///< Of its products and sums.
  std::set<std::string> approximations;  ///< Anywhere on their source lines.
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
  static const std::set<std::string_view> plain{"add", "fma", "mad", "mov", "mul", "neg", "sub"};
  Arithmetic facts;
  std::set<std::uint32_t> lines;
  for (const EventRef& at : instructions) {
    const ptx::TraceSite& site = side.site(at);
    facts.fused += site.is("fma") || site.is("mad") ? 1 : 0;
    facts.only_multiplies_and_adds &= plain.contains(site.uses->mnemonic);
    facts.flushes |= site.has("ftz");
    lines.insert(site.origin.line);
    note_values(facts, side, at);
  }
  for (const ptx::TraceSite& site : side.kernel().sites()) {
    if (site.is_approximate && lines.contains(site.origin.line)) {
      facts.approximations.insert(site.opcode);
    }
  }
  return facts;
}

/// The two differ by no more than rounding a product can make them.
bool is_rounding_of_product(const RealPair& results, const Arithmetic& a, const Arithmetic& b) {
  const double largest = std::max(a.largest, b.largest);
  const double least = results.type == ElementType::F16 ? 0x1p-24 : 0x1p-133;
  return std::isinf(largest) ||
         std::abs(results.a - results.b) <= 4 * epsilon_of(results.type) * largest + least;
}

}  // namespace

Divergence classify_builds(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                           bool line_is_close) {
  const std::string& label_a = sides.a.side().label;
  const std::string& label_b = sides.b.side().label;
  const Arithmetic of_a = arithmetic_of(sides.a, alignment.a);
  const Arithmetic of_b = arithmetic_of(sides.b, alignment.b);
  const ptx::Type type = sides.a.site(a.event).type_of_value(a.index);
  const auto results = real_pair(sides.a.bits(a), sides.b.bits(b), type);
  const auto as = [&](DivergenceClass kind, std::string why) {
    return Divergence{kind, std::move(why), a, b};
  };
  if (of_a.flushes != of_b.flushes && (of_a.meets_subnormal || of_b.meets_subnormal)) {
    return as(DivergenceClass::Flush,
              fmt::format("{} flushes subnormal numbers to zero here, and {} keeps them",
                          of_a.flushes ? label_a : label_b, of_a.flushes ? label_b : label_a));
  }
  // One build may leave to ptxas what the other spells out or forbids.
  const bool are_sums = of_a.only_multiplies_and_adds && of_b.only_multiplies_and_adds;
  const bool has_product = of_a.fused + of_b.fused != 0;
  if (results && are_sums && has_product && !alignment.has_unmatched_input &&
      !alignment.is_extra_round && is_rounding_of_product(*results, of_a, of_b)) {
    return as(
        DivergenceClass::Contraction,
        fmt::format(
            "{} fuses a multiply into this sum that {} rounds first; a compiler may do either",
            of_a.fused >= of_b.fused ? label_a : label_b,
            of_a.fused >= of_b.fused ? label_b : label_a));
  }
  const bool is_close = line_is_close || are_roughly_equal(sides.a.bits(a), sides.b.bits(b), type);
  if (is_close && of_a.approximations != of_b.approximations) {
    std::vector<std::string> own;
    std::ranges::set_symmetric_difference(of_a.approximations, of_b.approximations,
                                          std::back_inserter(own));
    return as(
        DivergenceClass::Approximate,
        fmt::format("the builds approximate this line differently: only {} uses {}",
                    of_a.approximations.contains(own.front()) ? label_a : label_b, own.front()));
  }
  if (alignment.is_extra_round) {
    return as(DivergenceClass::ControlFlow, "one build runs this step once more than the other");
  }
  if (type == ptx::Type::Pred) {
    return as(DivergenceClass::ControlFlow, "the builds test different conditions here");
  }
  return as(DivergenceClass::Code,
            "the builds compute different things here, each as its own PTX says");
}

}  // namespace ptxstep
