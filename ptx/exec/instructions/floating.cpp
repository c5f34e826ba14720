#include "ptx/exec/math/floating.hpp"

#include <utility>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/float_lanes.hpp"
#include "ptx/exec/math/half_lanes.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet flushable_types{Type::F32, Type::F16, Type::F16x2, Type::F32x2};

/// One operation in its two forms: vectorised for the usual modifiers, and general.
struct FloatOperation {
  Handler (*vectorized)(const Modes&) = nullptr;  ///< Returns null for unusual modifiers.
  Scalar general = nullptr;
};

template <auto Function>
void run_with_host_rounding(const Op& op, Warp& warp, LaneMask lanes) {
  const volatile Handler opaque = lanewise<Function>();
  const math::HostRounding mode(op.modes.rounding);
  opaque(op, warp, lanes);
}

template <auto Function>
Handler rounded_handler(const Modes& modes) {
  return modes.rounding == Rounding::NearestEven ? lanewise<Function>()
                                                 : run_with_host_rounding<Function>;
}

template <auto Single, auto Double>
Handler full_handler(const Modes& modes) {
  if (modes.type == Type::F64) {
    return rounded_handler<Double>(modes);
  }
  return modes.type == Type::F32 && !modes.flush ? rounded_handler<Single>(modes) : nullptr;
}

/// A single half uses the handler for a pair, because the upper 16 bits of its slot are ignored.
template <auto Single, auto Double, auto Flushing, auto ForHalves = Single>
Handler any_handler(const Modes& modes) {
  if (!half_types.contains(modes.type)) {
    return modes.flush ? rounded_handler<Flushing>(modes) : full_handler<Single, Double>(modes);
  }
  if (modes != Modes{.type = modes.type}) {
    return nullptr;
  }
  return math::unpacked(modes.type) == Type::F16
             ? lanewise<math::OnHalves<math::Half, ForHalves>::apply>()
             : lanewise<math::OnHalves<math::BrainHalf, ForHalves>::apply>();
}

/// For operations that never round a subnormal result, so that .ftz is simple.
template <auto Single, auto Double>
constexpr auto exact_when_tiny = any_handler<Single, Double, math::Flushing<Single>::apply>;

constexpr FloatOperation addition{exact_when_tiny<math::real_add<float>, math::real_add<double>>,
                                  math::float_add};
constexpr FloatOperation subtraction{
    exact_when_tiny<math::real_subtract<float>, math::real_subtract<double>>, math::float_subtract};
constexpr FloatOperation min_operation{
    exact_when_tiny<math::real_minimum<float>, math::real_minimum<double>>, math::float_minimum};
constexpr FloatOperation max_operation{
    exact_when_tiny<math::real_maximum<float>, math::real_maximum<double>>, math::float_maximum};
constexpr FloatOperation multiplication{
    any_handler<math::real_multiply<float>, math::real_multiply<double>, math::flushing_multiply>,
    math::float_multiply};
constexpr FloatOperation fused_multiplication{
    any_handler<math::real_multiply_add<float>, math::real_multiply_add<double>,
                math::flushing_multiply_add, math::multiply_add_for_halves>,
    math::float_multiply_add};
constexpr FloatOperation division{full_handler<math::real_divide<float>, math::real_divide<double>>,
                                  math::float_divide};
constexpr FloatOperation reciprocal{
    full_handler<math::real_reciprocal<float>, math::real_reciprocal<double>>,
    math::float_reciprocal};
constexpr FloatOperation square_root{
    full_handler<math::real_square_root<float>, math::real_square_root<double>>,
    math::float_square_root};
constexpr FloatOperation negation{full_handler<math::real_negate<float>, math::real_negate<double>>,
                                  math::float_negate};
constexpr FloatOperation magnitude{
    full_handler<math::real_absolute<float>, math::real_absolute<double>>, math::float_absolute};

/// Applies the op's scalar function to each of the two f32 in every lane.
void run_on_pairs(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    std::uint64_t result = 0;
    for (const unsigned shift : {0U, 32U}) {
      const auto half = [&](std::size_t i) {
        return warp.get<std::uint64_t>(op.slots[i], lane) >> shift & UINT32_MAX;
      };
      result |= op.scalar({half(1), half(2), half(3)}, op.modes) << shift;
    }
    warp.set(op.slots[0], lane, result);
  }
}

/// `slots` are the destination and then the sources.
void emit_float(Decoder& d, const FloatOperation& operation, const Modes& modes,
                std::initializer_list<Slot> slots) {
  if (modes.type == Type::F32x2) {
    const Slot unused = d.constant(Type::B64, 0);
    Op& op = d.emit(run_on_pairs, {unused, unused, unused, unused}, modes);
    std::ranges::copy(slots, op.slots.begin());
    op.modes.type = Type::F32;
    op.scalar = operation.general;
    return;
  }
  if (const Handler handler = operation.vectorized ? operation.vectorized(modes) : nullptr) {
    d.emit(handler, slots, modes);
    if (modes.saturate) {
      d.emit(lanewise<math::saturated>(), {*slots.begin(), *slots.begin()});
    }
    return;
  }
  std::vector<TypedSlot> operands;
  for (const Slot slot : slots) {
    operands.push_back({slot, modes.type});
  }
  d.emit(operation.general, operands, modes);
}

void lower_unary(Decoder& d, const FloatOperation& operation, const Modes& modes) {
  emit_float(d, operation, modes, {d.destination(modes.type), d.source(modes.type)});
}

Modes take_type_and_flush(Decoder& d, TypeSet types) {
  const Type type = d.take_type(types);
  return {.type = type, .flush = flushable_types.contains(type) && d.take(Modifier::Ftz)};
}

Rounding take_required_rounding(Decoder& d) {
  return static_cast<Rounding>(
      d.take_one_of({Modifier::Rn, Modifier::Rz, Modifier::Rm, Modifier::Rp}));
}

Modes take_arithmetic_modes(Decoder& d) {
  Modes modes = take_type_and_flush(d, arithmetic_float_types);
  modes.saturate =
      flushable_types.contains(modes.type) && modes.type != Type::F32x2 && d.take(Modifier::Sat);
  if (half_types.contains(modes.type)) {
    d.take(Modifier::Rn);
  } else {
    modes.rounding = d.take_rounding().value_or(Rounding::NearestEven);
  }
  return modes;
}

/// Takes the second type of a mixed-precision form such as add.f32.f16, or returns the first.
Type take_narrow_type(Decoder& d, Type type) {
  constexpr TypeSet narrow{Type::F16, Type::BF16};
  return type == Type::F32 && d.has_type_in(narrow) ? d.take_type(narrow) : type;
}

Slot widened_source(Decoder& d, Type narrow, Type type) {
  const Slot source = d.source(narrow);
  return narrow == type ? source : d.compute(widen_half_handler(narrow), type, {source});
}

Slot negated(Decoder& d, Slot value, Type type) {
  const Slot result = d.temporary(type);
  emit_float(d, negation, {.type = type}, {result, value});
  return result;
}

void lower_float_sum(Decoder& d, bool subtracts) {
  const Modes modes = take_arithmetic_modes(d);
  const Type type = modes.type;
  const Type narrow = take_narrow_type(d, type);
  const Slot destination = d.destination(type);
  const std::array terms{widened_source(d, narrow, type), d.source(type)};
  const auto& sums = d.function().contractions().sums;
  const auto fused = sums.find(d.position());
  if (fused == sums.end()) {
    emit_float(d, subtracts ? subtraction : addition, modes, {destination, terms[0], terms[1]});
    return;
  }
  const FusedSum& sum = fused->second;
  const auto [a, b] = d.function().factors_of(sum.multiply);
  const Slot c = terms.at(1 - sum.operand);
  const bool negates_product = sum.negated != (subtracts && sum.operand == 1);
  const bool negates_addend = subtracts && sum.operand == 0;
  emit_float(d, fused_multiplication, modes,
             {destination, negates_product ? negated(d, a, type) : a, b,
              negates_addend ? negated(d, c, type) : c});
}

void lower_float_extremum(Decoder& d, FloatOperation operation) {
  Modes modes = take_type_and_flush(d, float_types);
  const Type type = modes.type;
  modes.keep_nan = type != Type::F64 && d.take(Modifier::KeepNan);
  if (type != Type::F64 && d.take(Modifier::Abs)) {
    modes.set_variant(d.take(Modifier::Xorsign) ? math::ExtremumOf::MagnitudesWithXorSign
                                                : math::ExtremumOf::Magnitudes);
  }
  if (modes.keep_nan || modes.variant != 0) {
    operation.vectorized = nullptr;
  }
  const Slot destination = d.destination(type);
  Slot best = d.source(type);
  if (d.operands_left() == 2 && type == Type::F32) {
    const Slot first = std::exchange(best, d.temporary(type));
    emit_float(d, operation, modes, {best, first, d.source(type)});
  }
  emit_float(d, operation, modes, {destination, best, d.source(type)});
}

void lower_rounded_unary(Decoder& d, const FloatOperation& operation) {
  Modes modes = take_type_and_flush(d, full_float_types);
  // ptxas takes .ftz on a rounded f64 reciprocal, to no effect.
  if (modes.type == Type::F64 && d.instruction().is(Opcode::Rcp)) {
    d.take(Modifier::Ftz);
  }
  modes.rounding = take_required_rounding(d);
  lower_unary(d, operation, modes);
}

}  // namespace

void lower_float_add(Decoder& d) { lower_float_sum(d, false); }
void lower_float_sub(Decoder& d) { lower_float_sum(d, true); }

void lower_float_mul(Decoder& d) {
  const Modes modes = take_arithmetic_modes(d);
  const Slot destination = d.destination(modes.type);
  std::array factors{d.source(modes.type), d.source(modes.type)};
  const auto& multiplies = d.function().contractions().multiplies;
  if (const auto fused = multiplies.find(d.position()); fused != multiplies.end()) {
    for (Slot& factor : factors) {
      if (const bool must_copy = fused->second; must_copy) {
        const Slot copy = d.function().hidden_register(modes.type);
        d.emit(move_handler(modes.type), {copy, std::exchange(factor, copy)});
      }
    }
    d.function().factors_of(d.position()) = factors;
  }
  emit_float(d, multiplication, modes, {destination, factors[0], factors[1]});
}

void lower_float_fma(Decoder& d) {
  Modes modes = take_arithmetic_modes(d);
  const Type type = modes.type;
  modes.relu = half_types.contains(type) && d.take(Modifier::Relu);
  const bool checks_bounds = half_types.contains(type) && d.take(Modifier::Oob);
  const Type narrow = take_narrow_type(d, type);
  emit_float(d,
             checks_bounds ? FloatOperation{.general = math::float_multiply_add_in_bounds}
                           : fused_multiplication,
             modes,
             {d.destination(type), widened_source(d, narrow, type), widened_source(d, narrow, type),
              d.source(type)});
}

void lower_float_div(Decoder& d) {
  if (d.instruction().has(Modifier::Approx) || d.instruction().has(Modifier::Full)) {
    lower_approximate_div(d);
    return;
  }
  Modes modes = take_type_and_flush(d, full_float_types);
  modes.rounding = take_required_rounding(d);
  const Type type = modes.type;
  emit_float(d, division, modes, {d.destination(type), d.source(type), d.source(type)});
}

void lower_float_rcp(Decoder& d) {
  if (d.instruction().has(Modifier::Approx)) {
    lower_approximate_rcp(d);
  } else {
    lower_rounded_unary(d, reciprocal);
  }
}

void lower_float_sqrt(Decoder& d) {
  if (d.instruction().has(Modifier::Approx)) {
    lower_approximate_sqrt(d);
  } else {
    lower_rounded_unary(d, square_root);
  }
}

void lower_float_abs(Decoder& d) { lower_unary(d, magnitude, take_type_and_flush(d, float_types)); }
void lower_float_neg(Decoder& d) { lower_unary(d, negation, take_type_and_flush(d, float_types)); }
void lower_float_min(Decoder& d) { lower_float_extremum(d, min_operation); }
void lower_float_max(Decoder& d) { lower_float_extremum(d, max_operation); }

void lower_float_copysign(Decoder& d) {
  const Type type = d.take_type(full_float_types);
  d.emit_with_operands(
      by_lane_width(type, []<typename T>(T) { return lanewise<math::copy_sign<T>>(); }), type, 2);
}

void lower_float_testp(Decoder& d) {
  Modes modes{.type = d.take_type(full_float_types)};
  modes.set_variant(d.take_one_of({Modifier::Finite, Modifier::Infinite, Modifier::Number,
                                   Modifier::Notanumber, Modifier::Normal, Modifier::Subnormal}));
  d.emit_with_operands(math::float_test, {Type::Pred, modes.type}, modes);
}

}  // namespace ptxstep::ptx
