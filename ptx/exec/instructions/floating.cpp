#include "ptx/exec/math/floating.hpp"

#include <utility>

#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet flushable_types{Type::F32, Type::F16, Type::F16x2};

/// One operation in its two forms: vectorised for plain f32 and f64, and general.
struct FloatOperation {
  Handler (*plain)(Type) = nullptr;
  Scalar general = nullptr;
};

template <auto Single, auto Double>
Handler plain_handler(Type type) {
  return type == Type::F64 ? lanewise<Double>() : lanewise<Single>();
}

constexpr FloatOperation addition{plain_handler<math::real_add<float>, math::real_add<double>>,
                                  math::float_add};
constexpr FloatOperation subtraction{
    plain_handler<math::real_subtract<float>, math::real_subtract<double>>, math::float_subtract};
constexpr FloatOperation multiplication{
    plain_handler<math::real_multiply<float>, math::real_multiply<double>>, math::float_multiply};
constexpr FloatOperation fused_multiplication{
    plain_handler<math::real_multiply_add<float>, math::real_multiply_add<double>>,
    math::float_multiply_add};
constexpr FloatOperation division{
    plain_handler<math::real_divide<float>, math::real_divide<double>>, math::float_divide};
constexpr FloatOperation negation{
    plain_handler<math::real_negate<float>, math::real_negate<double>>, math::float_negate};
constexpr FloatOperation magnitude{
    plain_handler<math::real_absolute<float>, math::real_absolute<double>>, math::float_absolute};

/// `slots` are the destination and then the sources.
void emit_float(Decoder& d, const FloatOperation& operation, const Modes& modes,
                std::initializer_list<Slot> slots) {
  if (operation.plain != nullptr && full_float_types.contains(modes.type) &&
      modes == Modes{.type = modes.type}) {
    d.emit(operation.plain(modes.type), slots);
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
  return {.type = type, .flush = flushable_types.contains(type) && d.take("ftz")};
}

Rounding take_required_rounding(Decoder& d) {
  return static_cast<Rounding>(d.take_one_of({"rn", "rz", "rm", "rp"}));
}

Modes take_arithmetic_modes(Decoder& d) {
  Modes modes = take_type_and_flush(d, float_types);
  modes.saturate = flushable_types.contains(modes.type) && d.take("sat");
  if (half_types.contains(modes.type)) {
    d.take("rn");
  } else {
    modes.rounding = d.take_rounding().value_or(Rounding::NearestEven);
  }
  return modes;
}

Slot negated(Decoder& d, Slot value, Type type) {
  const Slot result = d.temporary(type);
  emit_float(d, negation, {.type = type}, {result, value});
  return result;
}

void lower_float_sum(Decoder& d, bool subtracts) {
  const Modes modes = take_arithmetic_modes(d);
  const Type type = modes.type;
  const Slot destination = d.destination(type);
  const std::array terms{d.source(type), d.source(type)};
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

void lower_float_extremum(Decoder& d, Scalar scalar) {
  Modes modes = take_type_and_flush(d, float_types);
  const Type type = modes.type;
  modes.keep_nan = type != Type::F64 && d.take("NaN");
  if (type != Type::F64 && d.take("abs")) {
    modes.set_variant(d.take("xorsign") ? math::ExtremumOf::MagnitudesWithXorSign
                                        : math::ExtremumOf::Magnitudes);
  }
  const Slot destination = d.destination(type);
  Slot best = d.source(type);
  if (d.operands_left() == 2 && type == Type::F32) {
    const Slot first = std::exchange(best, d.temporary(type));
    emit_float(d, {.general = scalar}, modes, {best, first, d.source(type)});
  }
  emit_float(d, {.general = scalar}, modes, {destination, best, d.source(type)});
}

void note_approximate_form(Decoder& d, std::string_view kind, const Modes& modes) {
  d.note_approximation(fmt::format("{}.{}{}.{}", d.instruction().mnemonic, kind,
                                   modes.flush ? ".ftz" : "", name_of(modes.type)));
}

void lower_approximation(Decoder& d, Scalar scalar, TypeSet types, TypeSet flushable) {
  d.take_one_of({"approx"});
  const Type type = d.take_type(types);
  const Modes modes{.type = type, .flush = flushable.contains(type) && d.take("ftz")};
  note_approximate_form(d, "approx", modes);
  lower_unary(d, {.general = scalar}, modes);
}

void lower_single_approximation(Decoder& d, Scalar scalar) {
  lower_approximation(d, scalar, {Type::F32}, {Type::F32});
}

void lower_rounded_unary(Decoder& d, Scalar scalar) {
  Modes modes = take_type_and_flush(d, full_float_types);
  modes.rounding = take_required_rounding(d);
  lower_unary(d, {.general = scalar}, modes);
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
  modes.relu = half_types.contains(type) && d.take("relu");
  emit_float(d, fused_multiplication, modes,
             {d.destination(type), d.source(type), d.source(type), d.source(type)});
}

void lower_float_div(Decoder& d) {
  Modes modes = take_type_and_flush(d, full_float_types);
  FloatOperation operation = division;
  if (modes.type == Type::F32 && d.take("approx")) {
    operation = {.general = math::approximate_divide};
    note_approximate_form(d, "approx", modes);
  } else if (modes.type == Type::F32 && d.take("full")) {
    note_approximate_form(d, "full", modes);
  } else {
    modes.rounding = take_required_rounding(d);
  }
  const Type type = modes.type;
  emit_float(d, operation, modes, {d.destination(type), d.source(type), d.source(type)});
}

void lower_float_rcp(Decoder& d) {
  if (d.instruction().has("approx")) {
    lower_approximation(d, math::approximate_reciprocal, full_float_types, full_float_types);
  } else {
    lower_rounded_unary(d, math::float_reciprocal);
  }
}

void lower_float_sqrt(Decoder& d) {
  if (d.instruction().has("approx")) {
    lower_single_approximation(d, math::float_square_root);
  } else {
    lower_rounded_unary(d, math::float_square_root);
  }
}

void lower_float_rsqrt(Decoder& d) {
  lower_approximation(d, math::approximate_reciprocal_root, full_float_types, full_float_types);
}

void lower_float_sin(Decoder& d) { lower_single_approximation(d, math::approximate_sine); }
void lower_float_cos(Decoder& d) { lower_single_approximation(d, math::approximate_cosine); }
void lower_float_lg2(Decoder& d) { lower_single_approximation(d, math::approximate_log2); }

void lower_float_ex2(Decoder& d) {
  lower_approximation(d, math::approximate_exp2, half_types | TypeSet{Type::F32},
                      {Type::F32, Type::BF16, Type::BF16x2});
}

void lower_float_tanh(Decoder& d) {
  lower_approximation(d, math::approximate_tanh, half_types | TypeSet{Type::F32}, {});
}

void lower_float_abs(Decoder& d) { lower_unary(d, magnitude, take_type_and_flush(d, float_types)); }
void lower_float_neg(Decoder& d) { lower_unary(d, negation, take_type_and_flush(d, float_types)); }
void lower_float_min(Decoder& d) { lower_float_extremum(d, math::float_minimum); }
void lower_float_max(Decoder& d) { lower_float_extremum(d, math::float_maximum); }

void lower_float_copysign(Decoder& d) {
  const Type type = d.take_type(full_float_types);
  d.emit_with_operands(math::float_copy_sign, {type, type, type}, {.type = type});
}

void lower_float_testp(Decoder& d) {
  Modes modes{.type = d.take_type(full_float_types)};
  modes.set_variant(
      d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"}));
  d.emit_with_operands(math::float_test, {Type::Pred, modes.type}, modes);
}

}  // namespace ptxstep::ptx
