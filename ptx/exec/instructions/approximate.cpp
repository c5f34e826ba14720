#include "ptx/exec/math/approximate.hpp"

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx {
namespace {

namespace unit = math::unit;

/// A handler for table look-ups, which gain nothing from vectorising. It reuses the last result,
/// because lanes often share an operand, such as a row's divisor.
template <auto Function, typename Value = float>
[[gnu::flatten]] void run_each_lane(const Op& op, Warp& warp, LaneMask lanes) {
  using Bits = LaneStorage<Value>;
  const LaneValues<Bits> sources(warp.at(op.slots[1]));
  std::byte* const results = warp.at(op.slots[0]);
  std::optional<Bits> operand;
  Bits result = 0;
  for (const unsigned lane : Lanes(lanes)) {
    if (sources[lane] != operand) {
      operand = sources[lane];
      result = stored_bits(Function(std::bit_cast<Value>(*operand)));
    }
    write_unaligned(results + lane * sizeof(Bits), result);
  }
}

template <auto Function>
constexpr Handler run_each_half =
    run_each_lane<math::OnHalves<math::Half, &math::truncated_for_half<Function>>::apply,
                  std::uint32_t>;

template <auto Function>
constexpr Handler run_each_brain_half =
    run_each_lane<math::OnHalves<math::BrainHalf, &math::truncated_for_brain_half<Function>>::apply,
                  std::uint32_t>;

struct ApproximateForm {
  Type type = Type::F32;
  bool flush = false;
  /// The last operand is a constant, so ptxas does not use the special-function unit.
  bool is_folded = false;
};

ApproximateForm take_approximate_form(Decoder& d, TypeSet types, TypeSet flushable,
                                      Modifier kind = Modifier::Approx) {
  const Instruction& instruction = d.instruction();
  d.take_one_of({kind});
  const Type type = d.take_type(types);
  const bool flush = flushable.contains(type) && d.take(Modifier::Ftz);
  const bool has_constant = type == Type::F32 && !instruction.is(Opcode::Tanh) &&
                            instruction.operands.size() > 1 &&
                            d.function().is_constant(instruction, instruction.operands.back());
  // Whether a constant is folded depends on the level of optimisation, which PTX does not give.
  if (has_constant || d.kernel().model().architecture != measured_architecture) {
    d.note_approximation(fmt::format("{}.{}{}.{}{}", instruction.mnemonic, name_of(kind),
                                     flush ? ".ftz" : "", name_of(type),
                                     has_constant ? " of a constant" : ""));
  }
  return {type, flush, has_constant && !d.kernel().module().is_debug};
}

/// `Plain` and `Flushed` are the instruction without and with .ftz.
template <auto Plain, auto Flushed, auto Folded>
void emit_on_singles(Decoder& d, const ApproximateForm& form) {
  const Handler on_gpu = form.flush ? run_each_lane<Flushed> : run_each_lane<Plain>;
  const Handler folded =
      form.flush ? run_each_lane<math::Flushing<Folded>::apply> : run_each_lane<Folded>;
  d.emit_with_operands(form.is_folded ? folded : on_gpu, Type::F32, 1);
}

template <auto Plain, auto Flushed, auto Folded>
void lower_single_only(Decoder& d) {
  emit_on_singles<Plain, Flushed, Folded>(d, take_approximate_form(d, {Type::F32}, {Type::F32}));
}

/// Scales both operands by `scale_of(divisor)`, then multiplies the dividend by the divisor's
/// reciprocal. ptxas may fuse that multiply into an add.
void emit_quotient(Decoder& d, const ApproximateForm& form, Handler scale_of,
                   const std::array<Slot, 3>& operands) {
  const auto [destination, dividend, divisor] = operands;
  const Handler multiply =
      form.flush ? lanewise<math::flushing_multiply>() : lanewise<math::real_multiply<float>>();
  const bool is_fused = d.function().contractions().multiplies.contains(d.position());
  const auto new_factor = [&] {
    return is_fused ? d.function().hidden_register(Type::F32) : d.temporary(Type::F32);
  };
  const std::array factors{new_factor(), new_factor()};
  const Slot scale = scale_of != nullptr
                         ? d.compute(scale_of, Type::F32, {divisor})
                         : d.constant(Type::F32, std::bit_cast<std::uint32_t>(1.0F));
  d.emit(multiply, {factors[0], dividend, scale});
  d.emit(multiply, {factors[1], divisor, scale});
  d.emit(form.is_folded ? run_each_lane<math::folded::reciprocal> : run_each_lane<unit::reciprocal>,
         {factors[1], factors[1]});
  if (is_fused) {
    d.function().factors_of(d.position()) = factors;
  }
  d.emit(multiply, {destination, factors[0], factors[1]});
}

}  // namespace

void lower_approximate_div(Decoder& d) {
  const bool is_full = d.instruction().has(Modifier::Full);
  const ApproximateForm form = take_approximate_form(d, {Type::F32}, {Type::F32},
                                                     is_full ? Modifier::Full : Modifier::Approx);
  const Handler for_full =
      form.flush ? lanewise<math::large_divisor_scale>() : lanewise<math::full_range_scale>();
  const Handler for_approximate = form.flush ? nullptr : lanewise<math::small_divisor_scale>();
  emit_quotient(d, form, is_full ? for_full : for_approximate,
                {d.destination(Type::F32), d.source(Type::F32), d.source(Type::F32)});
}

void lower_approximate_rcp(Decoder& d) {
  const ApproximateForm form = take_approximate_form(d, full_float_types, full_float_types);
  if (form.type == Type::F64 && !form.flush) {
    d.unsupported("rcp.approx.f64 without .ftz");
  } else if (form.type == Type::F64) {
    d.emit_with_operands(run_each_lane<unit::reciprocal_of_double, std::uint64_t>, Type::F64, 1);
  } else if (form.flush) {
    emit_on_singles<unit::reciprocal, unit::reciprocal, math::folded::reciprocal>(d, form);
  } else {
    const Slot one = d.constant(Type::F32, std::bit_cast<std::uint32_t>(1.0F));
    emit_quotient(d, form, lanewise<math::full_range_scale>(),
                  {d.destination(Type::F32), one, d.source(Type::F32)});
  }
}

void lower_rsqrt(Decoder& d) {
  const ApproximateForm form = take_approximate_form(d, full_float_types, full_float_types);
  if (form.type == Type::F32) {
    emit_on_singles<math::approximate_reciprocal_root, unit::reciprocal_root,
                    math::folded::reciprocal_root>(d, form);
  } else {
    d.emit_with_operands(form.flush
                             ? run_each_lane<unit::reciprocal_root_of_double, std::uint64_t>
                             : run_each_lane<math::approximate_double_reciprocal_root, double>,
                         Type::F64, 1);
  }
}

void lower_approximate_sqrt(Decoder& d) {
  lower_single_only<math::approximate_square_root, unit::square_root,
                    math::real_square_root<float>>(d);
}

/// With .2pi, the angle is in turns, and goes to the special-function unit as it is.
void lower_sin(Decoder& d) {
  if (d.take(Modifier::TwoPi)) {
    lower_single_only<unit::sine, unit::sine, unit::sine>(d);
  } else {
    lower_single_only<math::approximate_sine, math::approximate_sine, math::folded::sine>(d);
  }
}

void lower_cos(Decoder& d) {
  if (d.take(Modifier::TwoPi)) {
    lower_single_only<unit::cosine, unit::cosine, unit::cosine>(d);
  } else {
    lower_single_only<math::approximate_cosine, math::approximate_cosine, math::folded::cosine>(d);
  }
}

void lower_lg2(Decoder& d) {
  lower_single_only<math::approximate_log2, unit::log2, math::folded::log2>(d);
}

void lower_ex2(Decoder& d) {
  const ApproximateForm form = take_approximate_form(d, half_types | TypeSet{Type::F32},
                                                     {Type::F32, Type::BF16, Type::BF16x2});
  if (form.type == Type::F32) {
    emit_on_singles<math::approximate_exp2, unit::exp2, math::folded::exp2>(d, form);
  } else if (math::unpacked(form.type) == Type::F16) {
    d.emit_with_operands(run_each_half<unit::exp2>, form.type, 1);
  } else if (form.flush) {
    d.emit_with_operands(run_each_brain_half<unit::exp2>, form.type, 1);
  } else {
    d.unsupported("ex2 of bf16 without .ftz");
  }
}

void lower_tanh(Decoder& d) {
  const Type type = take_approximate_form(d, half_types | TypeSet{Type::F32}, {}).type;
  const Handler for_halves = math::unpacked(type) == Type::F16 ? run_each_half<unit::tanh>
                                                               : run_each_brain_half<unit::tanh>;
  d.emit_with_operands(type == Type::F32 ? run_each_lane<unit::tanh> : for_halves, type, 1);
}

}  // namespace ptxstep::ptx
