#include "ptx/exec/math/conversion.hpp"

#include <algorithm>
#include <utility>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/half_lanes.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet convertible_types =
    integer_types | full_float_types | TypeSet{Type::U8, Type::S8, Type::F16, Type::BF16};

Scalar take_conversion(Decoder& d, Modes& modes) {
  using enum Modifier;
  const bool to_float = is_float(modes.type);
  const bool from_float = is_float(modes.source_type);
  modes.saturate = d.take(Sat);
  if (!to_float && !from_float) {
    return modes.saturate ? math::saturate_integer : nullptr;
  }
  modes.flush = (modes.type == Type::F32 || modes.source_type == Type::F32) && d.take(Ftz);
  // ptxas ignores .ftz in a conversion to f16.
  modes.flush = modes.flush && modes.type != Type::F16;
  if (!to_float) {
    modes.rounding = static_cast<Rounding>(d.take_one_of({Rni, Rzi, Rmi, Rpi}));
    return math::float_to_integer;
  }
  if (modes.type == modes.source_type) {
    const auto integral = d.take_any({Rni, Rzi, Rmi, Rpi});
    modes.rounding = static_cast<Rounding>(integral.value_or(0));
    return integral ? math::round_to_integral : math::float_to_float;
  }
  if (!from_float || width_of(math::unpacked(modes.type)) < width_of(modes.source_type)) {
    modes.rounding = static_cast<Rounding>(d.take_one_of({Rn, Rz, Rm, Rp}));
  } else {
    modes.rounding = d.take_rounding().value_or(Rounding::NearestEven);
  }
  if (half_types.contains(modes.type) && modes.source_type == Type::F32) {
    modes.relu = d.take(Relu);
    modes.finite = d.take(Satfinite);
  }
  return from_float ? math::float_to_float : math::integer_to_float;
}

template <typename Real>
Handler truncation_handler(Type to) {
  return by_word_type(to, []<typename T>(T) { return lanewise<math::truncate_to<T, Real>>(); });
}

Handler integral_handler(Rounding rounding) {
  return std::array{lanewise<math::integral<Rounding::NearestEven>>,
                    lanewise<math::integral<Rounding::TowardZero>>,
                    lanewise<math::integral<Rounding::Down>>,
                    lanewise<math::integral<Rounding::Up>>}
      .at(static_cast<std::size_t>(rounding))();
}

/// The vectorised steps of a conversion from f32, or none.
std::vector<Handler> steps_from_single(Scalar scalar, const Modes& modes) {
  const Type to = modes.type;
  if (scalar == math::float_to_integer && width_of(to) == 4) {
    if (modes.rounding == Rounding::TowardZero) {
      return {truncation_handler<float>(to)};
    }
    return {integral_handler(modes.rounding), truncation_handler<float>(to)};
  }
  if (to == Type::F32 && modes.saturate == (scalar == math::float_to_float)) {
    return {modes.saturate ? lanewise<math::saturated>() : integral_handler(modes.rounding)};
  }
  if (modes != Modes{.type = to, .source_type = Type::F32}) {
    return {};
  }
  switch (to) {
    case Type::F64:
      return {lanewise<math::resize<double, float>>()};
    case Type::F16:
      return {lanewise<math::Half::narrow>()};
    case Type::BF16:
      return {lanewise<math::BrainHalf::narrow>()};
    case Type::F16x2:
      return {lanewise<math::narrow_pair<math::Half>>()};
    case Type::BF16x2:
      return {lanewise<math::narrow_pair<math::BrainHalf>>()};
    default:
      return {};
  }
}

/// Returns the vectorised steps of any conversion, or none. Steps after the first work in place.
std::vector<Handler> vectorized_steps(Scalar scalar, const Modes& modes) {
  const Type to = modes.type;
  const Type from = modes.source_type;
  if (from == Type::F32) {
    std::vector<Handler> steps = steps_from_single(scalar, modes);
    if (modes.flush && !steps.empty()) {
      steps.insert(steps.begin(), flush_handler());
    }
    return steps;
  }
  if (from == Type::F64 && !is_float(to) && width_of(to) == 4 &&
      modes.rounding == Rounding::TowardZero) {
    return {truncation_handler<double>(to)};
  }
  if (modes != Modes{.type = to, .source_type = from} || !full_float_types.contains(to)) {
    return {};
  }
  if (half_types.contains(from) && to == Type::F32) {
    return {from == Type::F16 ? lanewise<math::widen_half>() : widen_half_handler(from)};
  }
  if (from == Type::F64 && to == Type::F32 && scalar == math::float_to_float) {
    return {lanewise<math::resize<float, double>>()};
  }
  if (width_of(from) != 4) {
    return {};
  }
  return {by_word_type(from, [&]<typename From>(From) {
    return by_float_type(to, []<typename To>(To) { return lanewise<math::resize<To, From>>(); });
  })};
}

void lower_cvt_pack(Decoder& d) {
  using enum Modifier;
  d.take_one_of({Sat});
  const std::size_t index = d.take_one_of({U16, S16, U8, S8, U4, S4, U2, S2});
  const Modes modes{.type = index % 2 == 0 ? Type::U32 : Type::S32,
                    .count = static_cast<std::uint8_t>(16U >> (index / 2))};
  const Type word = d.take_type({Type::S32});
  if (modes.count == 16) {
    d.emit_with_operands(math::pack_saturated, {word, word, word}, modes);
  } else {
    d.emit_with_operands(math::pack_saturated, {word, word, word, d.take_type({Type::B32})}, modes);
  }
}

void lower_cvt_tf32(Decoder& d) {
  Modes modes{.source_type = d.take_type({Type::F32}), .finite = d.take(Modifier::Satfinite)};
  if (d.take(Modifier::Rna)) {
    modes.variant = math::ties_away;
  } else {
    modes.rounding = static_cast<Rounding>(d.take_one_of({Modifier::Rn, Modifier::Rz}));
    modes.relu = d.take(Modifier::Relu);
  }
  d.emit_with_operands(math::float_to_tf32, {Type::B32, Type::F32}, modes);
}

/// Emits a conversion between a pair of floats, of the type `modes.type`, and a `pair` of smaller
/// ones.
void emit_pair_conversion(Decoder& d, Scalar scalar, Type pair, bool is_from_pair,
                          const Modes& modes) {
  const Type to = is_from_pair ? modes.type : pair;
  const Type from = is_from_pair ? pair : modes.type;
  if (is_from_pair && to == Type::F32) {
    d.unsupported("conversions from such pairs to f32");
  }
  std::vector<TypedSlot> operands{{d.destination(d.next_operand(), to, Fit::OrWider), to},
                                  {d.source(d.next_operand(), from, Fit::OrWider), from}};
  if (from == Type::F32) {
    operands.push_back({d.source(from), from});
  }
  d.emit(scalar, operands, modes);
}

/// The result's type is written first.
bool is_from_pair(Decoder& d, Type other) {
  const std::vector<Modifier>& written = d.instruction().modifiers;
  const auto is_other = [&](Modifier modifier) { return type_named_by(modifier) == other; };
  using enum Modifier;
  constexpr std::array pairs{E4M3x2, E5M2x2, E3M2x2, E2M3x2, E2M1x2, UE8M0x2};
  return std::ranges::find_if(written, is_other) < std::ranges::find_first_of(written, pairs);
}

void lower_cvt_tiny(Decoder& d, std::size_t format) {
  d.take_one_of({Modifier::Rn});
  const Type other = d.take_type({Type::F32, Type::F16x2, Type::BF16x2});
  Modes modes{.type = other, .source_type = other, .relu = d.take(Modifier::Relu)};
  modes.set_variant(format);
  const bool widens = is_from_pair(d, other);
  if (!widens) {
    d.take_one_of({Modifier::Satfinite});
  }
  emit_pair_conversion(d, widens ? math::tiny_to_halves : math::floats_to_tiny,
                       d.instruction().has(Modifier::E2M1x2) ? Type::B8 : Type::B16, widens, modes);
}

void lower_cvt_scales(Decoder& d) {
  const Type other = d.take_type({Type::F32, Type::BF16x2});
  Modes modes{.type = other, .source_type = other};
  const bool widens = is_from_pair(d, other);
  if (widens) {
    d.take_one_of({Modifier::Rn});
  } else {
    const bool rounds_up = d.take_one_of({Modifier::Rz, Modifier::Rp}) == 1;
    modes.rounding = rounds_up ? Rounding::Up : Rounding::TowardZero;
    modes.finite = d.take(Modifier::Satfinite);
  }
  emit_pair_conversion(d, widens ? math::scales_to_halves : math::floats_to_scales, Type::B16,
                       widens, modes);
}

void lower_plain_cvt(Decoder& d) {
  const Type to = d.take_type(convertible_types | half_types);
  const Type from = d.take_type(math::is_packed(to) ? TypeSet{Type::F32} : convertible_types);
  Modes modes{.type = to, .source_type = from};
  const Scalar scalar = take_conversion(d, modes);
  std::vector<TypedSlot> operands{{d.destination(d.next_operand(), to, Fit::OrWider), to},
                                  {d.source(d.next_operand(), from, Fit::OrWider), from}};
  if (math::is_packed(to)) {
    operands.push_back({d.source(from), from});
  }
  const Slot destination = operands[0].slot;
  std::vector<Handler> steps{resize_handler(to, from)};
  if (scalar != nullptr) {
    steps = vectorized_steps(scalar, modes);
  } else if (width_of(to) < 4) {
    steps.push_back(resize_handler(Type::B32, to));
  }
  if (steps.empty()) {
    d.emit(scalar, operands, modes);
  }
  Slot source = operands[1].slot;
  for (const Handler step : steps) {
    d.emit(step, {destination, std::exchange(source, destination), operands.back().slot});
  }
}

}  // namespace

void lower_cvt(Decoder& d) {
  if (d.take(Modifier::Pack)) {
    lower_cvt_pack(d);
  } else if (d.take(Modifier::TF32)) {
    lower_cvt_tf32(d);
  } else if (const auto format = d.take_any({Modifier::E4M3x2, Modifier::E5M2x2, Modifier::E3M2x2,
                                             Modifier::E2M3x2, Modifier::E2M1x2})) {
    lower_cvt_tiny(d, *format);
  } else if (d.take(Modifier::UE8M0x2)) {
    lower_cvt_scales(d);
  } else {
    lower_plain_cvt(d);
  }
}

}  // namespace ptxstep::ptx
