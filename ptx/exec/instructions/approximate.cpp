#include "ptx/exec/math/approximate.hpp"

#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/half_lanes.hpp"

namespace ptxstep::ptx {
namespace {

Modes take_approximate_form(Decoder& d, TypeSet types, TypeSet flushable,
                            std::string_view kind = "approx") {
  d.take_one_of({kind});
  const Type type = d.take_type(types);
  const bool flush = flushable.contains(type) && d.take("ftz");
  d.note_approximation(fmt::format("{}.{}{}.{}", d.instruction().mnemonic, kind,
                                   flush ? ".ftz" : "", name_of(type)));
  return {.type = type, .flush = flush};
}

void emit_on_singles(Decoder& d, Handler handler, bool flush, std::size_t source_count = 1) {
  std::array<Slot, 3> slots{d.destination(Type::F32)};
  for (std::size_t i = 1; i <= source_count; ++i) {
    const Slot source = d.source(Type::F32);
    slots.at(i) = flush ? d.compute(flush_handler(), Type::F32, {source}) : source;
  }
  d.emit(handler, {slots[0], slots[1], slots[2]});
  if (flush) {
    d.emit(flush_handler(), {slots[0], slots[0]});
  }
}

/// For functions that call the host's library, which gain nothing from a vectorised loop.
template <auto Function, typename Value = float>
void run_each_lane(const Op& op, Warp& warp, LaneMask lanes) {
  const LaneValues<Value> sources(warp.at(op.slots[1]));
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[0], lane, stored_bits(Function(sources[lane])));
  }
}

template <typename Format, auto Function>
constexpr Handler run_each_half =
    run_each_lane<math::OnHalves<Format, Function>::apply, std::uint32_t>;

void lower_single_only(Decoder& d, Handler handler) {
  emit_on_singles(d, handler, take_approximate_form(d, {Type::F32}, {Type::F32}).flush);
}

}  // namespace

void lower_approximate_div(Decoder& d) {
  const bool is_full = d.instruction().has("full");
  const Modes modes =
      take_approximate_form(d, {Type::F32}, {Type::F32}, is_full ? "full" : "approx");
  emit_on_singles(d, is_full ? lanewise<math::full_divide>() : lanewise<math::approximate_divide>(),
                  modes.flush, 2);
}

void lower_approximate_rcp(Decoder& d) {
  const Modes modes = take_approximate_form(d, full_float_types, full_float_types);
  if (modes.type == Type::F32) {
    emit_on_singles(d, lanewise<math::approximate_reciprocal>(), modes.flush);
  } else if (modes.flush) {
    d.emit_with_operands(
        run_each_lane<math::on_high_word<math::real_reciprocal<double>>, std::uint64_t>, Type::F64,
        1);
  } else {
    d.unsupported("rcp.approx.f64 without .ftz");
  }
}

void lower_rsqrt(Decoder& d) {
  const Modes modes = take_approximate_form(d, full_float_types, full_float_types);
  if (modes.type == Type::F32) {
    emit_on_singles(d, lanewise<math::approximate_reciprocal_root>(), modes.flush);
  } else if (modes.flush) {
    d.emit_with_operands(
        run_each_lane<math::on_high_word<math::double_reciprocal_root>, std::uint64_t>, Type::F64,
        1);
  } else {
    d.emit_with_operands(run_each_lane<math::double_reciprocal_root, double>, Type::F64, 1);
  }
}

void lower_approximate_sqrt(Decoder& d) {
  lower_single_only(d, lanewise<math::approximate_square_root>());
}

void lower_sin(Decoder& d) { lower_single_only(d, run_each_lane<math::approximate_sine>); }
void lower_cos(Decoder& d) { lower_single_only(d, run_each_lane<math::approximate_cosine>); }
void lower_lg2(Decoder& d) { lower_single_only(d, run_each_lane<math::approximate_log2>); }

void lower_ex2(Decoder& d) {
  const Modes modes = take_approximate_form(d, half_types | TypeSet{Type::F32},
                                            {Type::F32, Type::BF16, Type::BF16x2});
  if (modes.type == Type::F32) {
    emit_on_singles(d, lanewise<math::approximate_exp2>(), modes.flush);
  } else if (math::unpacked(modes.type) == Type::F16) {
    d.emit_with_operands(run_each_half<math::Half, math::approximate_exp2>, modes.type, 1);
  } else if (modes.flush) {
    d.emit_with_operands(
        run_each_half<math::BrainHalf, math::Flushing<math::approximate_exp2>::apply>, modes.type,
        1);
  } else {
    d.unsupported("ex2 of bf16 without .ftz");
  }
}

void lower_tanh(Decoder& d) {
  const Type type = take_approximate_form(d, half_types | TypeSet{Type::F32}, {}).type;
  const Handler for_halves = math::unpacked(type) == Type::F16
                                 ? run_each_half<math::Half, math::approximate_tanh>
                                 : run_each_half<math::BrainHalf, math::approximate_tanh>;
  d.emit_with_operands(type == Type::F32 ? run_each_lane<math::approximate_tanh> : for_halves, type,
                       1);
}

}  // namespace ptxstep::ptx
