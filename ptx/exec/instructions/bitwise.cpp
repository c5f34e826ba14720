#include <utility>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/integer.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet long_bit_types{Type::B32, Type::B64};

void lower_logic(Decoder& d, Handler (*handler_for)(Type), std::size_t source_count) {
  const Type type = d.take_type(bit_types | TypeSet{Type::Pred});
  d.emit_with_operands(handler_for(type), type, source_count);
}

void lower_bit_count(Decoder& d, Scalar scalar, TypeSet types) {
  const Type type = d.take_type(types);
  d.emit_with_operands(scalar, {Type::U32, type}, {.type = type});
}

Modes take_clamp_or_wrap(Decoder& d, TypeSet types) {
  return {.type = d.take_type(types),
          .saturate = d.take_one_of({Modifier::Wrap, Modifier::Clamp}) == 1};
}

}  // namespace

void lower_and(Decoder& d) { lower_logic(d, and_handler, 2); }
void lower_or(Decoder& d) { lower_logic(d, or_handler, 2); }
void lower_xor(Decoder& d) { lower_logic(d, xor_handler, 2); }
void lower_not(Decoder& d) { lower_logic(d, not_handler, 1); }

void lower_cnot(Decoder& d) {
  const Type type = d.take_type(bit_types);
  const Slot zero = d.constant(type, 0);
  d.emit(select_handler(type),
         {d.destination(type), d.constant(type, 1), zero,
          d.compute(equal_handler(type), Type::Pred, {d.source(type), zero})});
}

void lower_shl(Decoder& d) {
  const Type type = d.take_type(bit_types);
  d.emit(by_lane_width(type, []<typename T>(T) { return lanewise<math::shift_left<T>>(); }),
         {d.destination(type), d.source(type), d.source(Type::U32)});
}

void lower_shr(Decoder& d) {
  const Type type = d.take_type(bit_types | integer_types);
  d.emit(by_integer_type(type, []<typename T>(T) { return lanewise<math::shift_right<T>>(); }),
         {d.destination(type), d.source(type), d.source(Type::U32)});
}

void lower_shf(Decoder& d) {
  const Handler handler = d.take_one_of({Modifier::L, Modifier::R}) == 0
                              ? lanewise<math::funnel_left>()
                              : lanewise<math::funnel_right>();
  const bool clamps = take_clamp_or_wrap(d, {Type::B32}).saturate;
  const Type type = Type::B32;
  d.emit(handler, {d.destination(type), d.source(type), d.source(type),
                   d.compute(clamps ? lanewise<math::minimum<std::uint32_t>>() : and_handler(type),
                             type, {d.source(type), d.constant(type, clamps ? 32 : 31)})});
}

void lower_popc(Decoder& d) { lower_bit_count(d, math::population_count, long_bit_types); }
void lower_clz(Decoder& d) { lower_bit_count(d, math::leading_zeros, long_bit_types); }

void lower_bfind(Decoder& d) {
  lower_bit_count(d, d.take(Modifier::Shiftamt) ? math::find_top_bit_shift : math::find_top_bit,
                  long_integer_types);
}

void lower_brev(Decoder& d) {
  const Type type = d.take_type(long_bit_types);
  d.emit_with_operands(math::reverse_bits, {type, type}, {.type = type});
}

void lower_clmad(Decoder& d) {
  Modes modes;
  modes.set_variant(d.take_one_of({Modifier::Lo, Modifier::Hi}));
  const Type type = d.take_type({Type::U64});
  d.emit_with_operands(math::carryless_multiply_add, {type, type, type, type}, modes);
}

void lower_fns(Decoder& d) {
  const Type type = d.take_type({Type::B32});
  d.emit_with_operands(math::find_nth_set_bit, {type, type, type, type}, {});
}

void lower_bfe(Decoder& d) {
  const Type type = d.take_type(long_integer_types);
  if (width_of(type) == 4) {
    d.emit_with_operands(
        by_word_type(type, []<typename T>(T) { return lanewise<math::word_field<T>>(); }), type, 3);
  } else {
    d.emit_with_operands(math::extract_field, {type, type, Type::U32, Type::U32}, {.type = type});
  }
}

void lower_bfi(Decoder& d) {
  const Type type = d.take_type(long_bit_types);
  d.emit_with_operands(math::insert_field, {type, type, type, Type::U32, Type::U32},
                       {.type = type});
}

void lower_bmsk(Decoder& d) {
  d.emit_with_operands(math::field_mask, {Type::B32, Type::B32, Type::B32},
                       take_clamp_or_wrap(d, {Type::B32}));
}

void lower_szext(Decoder& d) {
  d.emit_with_operands(math::extend_field, {Type::B32, Type::B32, Type::U32},
                       take_clamp_or_wrap(d, {Type::U32, Type::S32}));
}

void lower_prmt(Decoder& d) {
  const Type type = d.take_type({Type::B32});
  const auto mode = d.take_any(
      {Modifier::F4e, Modifier::B4e, Modifier::Rc8, Modifier::Ecl, Modifier::Ecr, Modifier::Rc16});
  std::array slots{d.destination(type), d.source(type), d.source(type), d.source(type)};
  if (mode) {
    const Slot choice = std::exchange(slots[3], d.temporary(type));
    d.emit(math::permute_selectors, {{slots[3], type}, {choice, type}}, {})
        .modes.set_variant(*mode);
  }
  d.emit(lanewise<math::select_bytes>(), {slots[0], slots[1], slots[2], slots[3]});
}

void lower_lop3(Decoder& d) {
  const Type type = d.take_type({Type::B32});
  const auto combination = d.take_any({Modifier::And, Modifier::Or});
  const auto [value, predicate] =
      combination ? d.next_pair() : std::array{d.next_operand(), Operand{}};
  const Slot result = d.destination(value, type);
  d.emit(lanewise<math::lookup_logic>(),
         {result, d.source(type), d.source(type), d.source(type), d.source(type)});
  if (combination) {
    const Slot is_set = d.temporary(Type::Pred);
    d.emit(equal_handler(type), {is_set, result, d.constant(type, 0)}, {.variant = 1});
    d.emit((*combination == 0 ? and_handler : or_handler)(Type::Pred),
           {d.destination(predicate, Type::Pred), is_set, d.source(Type::Pred)});
  }
}

}  // namespace ptxstep::ptx
