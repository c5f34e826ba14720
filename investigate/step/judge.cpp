#include "investigate/step/judge.hpp"

#include <algorithm>
#include <cmath>

#include "base/small_float.hpp"
#include "investigate/step/numbers.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep {
namespace {

void load_inputs(Timeline& side, EventRef at, unsigned lane) {
  const ptx::TraceSite& site = side.site(at);
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    side.evaluator().set_input(site.inputs[i], lane, side.inputs(at)[i].bits);
  }
}

/// The carry flag is not recorded, so this evaluates the whole carry chain up to the event.
bool evaluate_with_carries(Timeline& side, EventRef at) {
  std::vector<EventRef> chain{at};
  while (side.site(chain.back()).reads_carry() &&
         side.inputs(chain.back()).back().producer != ptx::no_event) {
    chain.push_back({at.thread, side.inputs(chain.back()).back().producer});
  }
  std::ranges::reverse(chain);
  return std::ranges::all_of(chain, [&](EventRef link) {
    load_inputs(side, link, 0);
    return side.evaluator().run(side.site(link));
  });
}

double fused(double x, double y, double z, ElementType type) {
  if (type == ElementType::F64) {
    return std::fma(x, y, z);
  }
  if (type == ElementType::F32) {
    return std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z));
  }
  const FloatFormat format = type == ElementType::F16 ? f16_format : bf16_format;
  return decode_float(encode_float(std::fma(x, y, z), format), format);
}

bool is_fused_result(const Timeline& side, EventRef at, const RealPair& results) {
  const ptx::TraceSite& site = side.site(at);
  const double min_normal = results.type == ElementType::F16 ? 0x1p-14 : 0x1p-126;
  const auto flushed = [&](double value) {
    return site.has(ptx::Modifier::Ftz) && std::abs(value) < min_normal ? std::copysign(0.0, value)
                                                                        : value;
  };
  const auto real = [&](const ptx::TracedValue& value) {
    return flushed(ptx::real_value(value.bits >> results.shift, results.type));
  };
  const auto term = [&](std::size_t i) {
    return (i == 1 && site.is(ptx::Opcode::Sub) ? -1 : 1) * real(side.inputs(at)[i]);
  };
  for (const std::size_t i : {0U, 1U}) {
    const auto product = product_behind(side, at.thread, side.inputs(at)[i]);
    if (product && side.site(*product).is(ptx::Opcode::Mul)) {
      const double x = std::copysign(real(side.inputs(*product)[0]), term(i));
      double sum =
          flushed(fused(x, std::abs(real(side.inputs(*product)[1])), term(1 - i), results.type));
      sum = site.has(ptx::Modifier::Sat) ? std::fmin(std::fmax(sum, 0.0), 1.0) : sum;
      if (sum == results.a || (std::isnan(sum) && std::isnan(results.a))) {
        return true;
      }
    }
  }
  return false;
}

/// A quotient that is fused into a sum is not recorded, so its error shows only in the sum.
std::optional<DivergenceClass> class_from_quotients(const Timeline& side, EventRef at,
                                                    const RealPair& results) {
  double quotients = 0;
  for (const ptx::TracedValue& input : side.inputs(at)) {
    const auto product = product_behind(side, at.thread, input);
    if (product && side.site(*product).is_fused_quotient) {
      quotients += std::max(std::abs(ptx::real_value(input.bits, results.type)), 0x1p-126);
    }
  }
  const double error = std::abs(results.a - results.b) - 0x1p-23 * std::abs(results.b);
  if (quotients == 0 || !(error <= 0x1p-21 * quotients)) {
    return std::nullopt;
  }
  return error <= 0x1p-24 * quotients ? DivergenceClass::Contraction : DivergenceClass::Approximate;
}

bool is_within_bounds(const Timeline& side, EventRef at, const RealPair& results,
                      std::uint64_t ulps) {
  const ptx::TraceSite& site = side.site(at);
  const double error = std::abs(results.a - results.b);
  const double operand = std::abs(ptx::real_value(side.inputs(at).back().bits, results.type));
  if (site.is(ptx::Opcode::Sin, ptx::Opcode::Cos)) {
    return error <= 0x1p-19 * std::max(1.0, operand);
  }
  if (site.is(ptx::Opcode::Tanh)) {
    return ulps <= 2 || error <= 0x1p-10 * std::abs(results.b);
  }
  if (results.type == ElementType::F64) {
    return error <= 0x1p-19 * std::abs(results.b);
  }
  return ulps <= 4 || (site.is(ptx::Opcode::Lg2) && error <= 0x1p-21);
}

DivergenceClass class_of_result(const Timeline& side, ValueRef value, std::uint64_t literal) {
  const ptx::TraceSite& site = side.site(value.event);
  const auto inputs = side.inputs(value.event);
  if (!std::ranges::all_of(inputs, &ptx::TracedValue::is_known)) {
    return DivergenceClass::Unwritten;
  }
  const ptx::Type type = site.type_of_value(value.index);
  const auto results = real_pair(side.bits(value), literal, type);
  if (!results) {
    const bool divides_by_zero =
        site.is(ptx::Opcode::Div, ptx::Opcode::Rem) && inputs.back().bits == 0;
    return divides_by_zero ? DivergenceClass::Unspecified : DivergenceClass::Unexplained;
  }
  if (std::isnan(results->a) && std::isnan(results->b)) {
    return DivergenceClass::Unspecified;
  }
  if (site.is_unrounded_sum() && is_fused_result(side, value.event, *results)) {
    return DivergenceClass::Contraction;
  }
  if (const auto kind = class_from_quotients(side, value.event, *results);
      kind && site.is_unrounded_sum()) {
    return *kind;
  }
  const std::uint64_t ulps = ulps_between(side.bits(value), literal, type).value_or(UINT64_MAX);
  return site.is_approximate && is_within_bounds(side, value.event, *results, ulps)
             ? DivergenceClass::Approximate
             : DivergenceClass::Unexplained;
}

/// Of the results that differ from the evaluator's, returns the first of the most serious class.
std::optional<Judgement> judge_results(Timeline& side, EventRef at, unsigned lane) {
  std::optional<Judgement> worst;
  for (const ptx::TracedValue& result : side.results(at)) {
    const std::uint64_t literal = side.evaluator().result(side.site(at), result.index, lane);
    if (result.is_known && result.bits != literal) {
      const DivergenceClass kind = class_of_result(side, {at, result.index}, literal);
      worst = worst && worst->kind >= kind ? worst : Judgement{kind, result.index, literal};
    }
  }
  return worst;
}

/// Tensor cores differ in how they round, and may lose the last few bits of the largest sum.
bool is_tensor_rounding(const Timeline& side, EventRef at, const Judgement& judgement) {
  const ptx::TraceSite& site = side.site(at);
  if (!site.uses->uses_tensor_cores() || site.has(ptx::Type::S32)) {
    return false;
  }
  const ptx::Type summed = site.has(ptx::Type::F32) ? ptx::Type::F32 : ptx::Type::F16x2;
  const ptx::Type type = site.has(ptx::Type::F64) ? ptx::Type::F64 : summed;
  double largest = 0;
  for (const EventRef& peer : peers_of(side, at)) {
    for (const ptx::TracedValue& result : side.results(peer)) {
      largest = std::max(largest, std::abs(real_pair(result.bits, ~result.bits, type)->a));
    }
  }
  const RealPair pair =
      real_pair(side.bits({at, judgement.index}), judgement.literal, type).value();
  return std::abs(pair.a - pair.b) <= 0x1p-8 * largest;
}

}  // namespace

std::optional<EventRef> product_behind(const Timeline& side, std::uint64_t thread,
                                       ptx::TracedValue input) {
  while (input.producer != ptx::no_event) {
    const EventRef producer{thread, input.producer};
    if (!side.site(producer).is_product) {
      break;
    }
    if (side.site(producer).is_unrounded_product()) {
      return producer;
    }
    input = side.inputs(producer).front();
  }
  return std::nullopt;
}

std::optional<Judgement> judge_computation(Timeline& side, EventRef at) {
  const ptx::Event& event = side.event(at);
  if (!event.is_executed || !event.is_recorded || !evaluate_with_carries(side, at)) {
    return std::nullopt;
  }
  return judge_results(side, at, 0);
}

std::vector<EventRef> peers_of(const Timeline& side, EventRef at) {
  const ThreadRange block = side.block_of(at.thread);
  const std::uint64_t first = block.first + align_down(at.thread - block.first, ptx::warp_size);
  std::vector<EventRef> peers;
  for (std::uint64_t thread = first; thread < std::min(first + ptx::warp_size, block.end());
       ++thread) {
    if (const auto peer = side.find(thread, side.event(at));
        peer && side.event(*peer).is_executed) {
      peers.push_back(*peer);
    }
  }
  return peers;
}

std::optional<Judgement> judge_collective(Timeline& side, EventRef at) {
  const auto lane_of = [&](EventRef event) {
    return static_cast<unsigned>(event.thread % side.block_size() % ptx::warp_size);
  };
  ptx::LaneMask lanes = 0;
  bool took_one_path = true;
  for (const EventRef& peer : peers_of(side, at)) {
    load_inputs(side, peer, lane_of(peer));
    lanes |= 1U << lane_of(peer);
    took_one_path = took_one_path && peer.index == at.index;
  }
  if (!side.evaluator().run(side.site(at), lanes)) {
    return Judgement{DivergenceClass::Undetermined};
  }
  auto judgement = judge_results(side, at, lane_of(at));
  if (judgement && is_tensor_rounding(side, at, *judgement)) {
    judgement->kind = DivergenceClass::Approximate;
  } else if (judgement && lanes != ptx::all_lanes && side.site(at).role == ptx::Role::Shuffle &&
             judgement->literal == 0) {
    judgement->kind = DivergenceClass::Unwritten;
  } else if (judgement && !took_one_path && !side.site(at).has(ptx::Modifier::Aligned)) {
    // Lanes are matched by their count of visits to the site, which may be wrong once they diverge.
    judgement->kind = DivergenceClass::Undetermined;
  }
  return judgement;
}

std::string explain_judgement(const Timeline& side, EventRef at, const Judgement& judgement) {
  const std::string& label = side.side().label;
  const ptx::TraceSite& site = side.site(at);
  switch (judgement.kind) {
    case DivergenceClass::Contraction:
      return fmt::format(
          "{} fuses this {} with its multiply, and the other does not; a compiler may do either",
          label, site.uses->mnemonic);
    case DivergenceClass::Approximate:
      return fmt::format("{} is not exact, and each device may round it in its own way",
                         site.is_unrounded_sum() ? "the quotient in this sum" : site.form);
    case DivergenceClass::Unspecified:
      return ptx::is_float(site.type_of_value(judgement.index))
                 ? "both give a NaN, whose bits the ISA leaves open"
                 : "an integer is divided by zero, which gives any value";
    case DivergenceClass::Unwritten:
      return site.role == ptx::Role::Shuffle ? "it reads a lane that takes no part in the shuffle"
                                             : "it reads a register that nothing has written";
    case DivergenceClass::Undetermined:
      return "the trace does not show which lanes took part together";
    default:
      return fmt::format(
          "the machine code does not do what its PTX says: {} gives {}, where the PTX gives {}",
          label,
          ptx::format_bits(side.bits({at, judgement.index}), site.type_of_value(judgement.index)),
          ptx::format_bits(judgement.literal, site.type_of_value(judgement.index)));
  }
}

}  // namespace ptxstep
