#include "ptx/exec/math/integer.hpp"

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/video.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet word_integer_types{Type::U32, Type::S32};

enum class ProductPart : std::uint8_t { Low, High, Wide };

struct ProductForm {
  ProductPart part = ProductPart::Low;
  Type type = Type::S32;
  Type result = Type::S32;
  bool is_24_bit = false;
};

Handler subtract_handler(Type type) {
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::subtract<T>>(); });
}

Handler wide_multiply_handler(Type type) {
  if (width_of(type) == 2) {
    return is_signed(type) ? lanewise<math::multiply_wide<std::int16_t>>()
                           : lanewise<math::multiply_wide<std::uint16_t>>();
  }
  return is_signed(type) ? lanewise<math::multiply_wide<std::int32_t>>()
                         : lanewise<math::multiply_wide<std::uint32_t>>();
}

/// Emits destination = a + b + carry, and the carry out if it is wanted.
void emit_carry_sum(Decoder& d, TypedSlot destination, Slot a, Slot b, Slot carry,
                    bool sets_carry) {
  const Type type = destination.type;
  const Slot carry_out = d.temporary(Type::Pred);
  if (sets_carry) {
    d.emit(by_lane_width(type, []<typename T>(T) { return lanewise<math::carry_of_sum<T>>(); }),
           {carry_out, a, b, carry});
  }
  d.emit(by_lane_width(type, []<typename T>(T) { return lanewise<math::sum_with_carry<T>>(); }),
         {destination.slot, a, b, carry});
  if (sets_carry) {
    d.emit(move_handler(Type::Pred), {d.function().carry_flag(), carry_out});
  }
}

/// As in the machine code, a subtraction adds the complement, so its flag means "no borrow".
void lower_carry_chain(Decoder& d, bool subtracts, bool takes_carry) {
  const bool sets_carry = d.take(Modifier::Cc);
  const Type type = d.take_type(long_integer_types);
  const Slot destination = d.destination(type);
  const Slot a = d.source(type);
  const Slot b = subtracts ? d.compute(not_handler(type), type, {d.source(type)}) : d.source(type);
  const Slot carry =
      takes_carry ? d.function().carry_flag() : d.constant(Type::Pred, subtracts ? 1 : 0);
  emit_carry_sum(d, {destination, type}, a, b, carry, sets_carry);
}

/// Takes .u16x2 or .s16x2 if present, and returns the type of each half.
std::optional<Type> take_halves(Decoder& d) {
  const auto index = d.take_any({Modifier::U16x2, Modifier::S16x2});
  return index ? std::optional(*index == 0 ? Type::U16 : Type::S16) : std::nullopt;
}

void lower_on_halves(Decoder& d, math::VideoOperation operation, Type half) {
  const bool relu =
      operation != math::VideoOperation::Add && half == Type::S16 && d.take(Modifier::Relu);
  const std::array slots{d.destination(Type::B32), d.source(Type::B32), d.source(Type::B32)};
  emit_on_halves(d, operation, half, slots);
  if (relu) {
    emit_on_halves(d, math::VideoOperation::Maximum, half,
                   {slots[0], slots[0], d.constant(Type::B32, 0)});
  }
}

void lower_integer_sum(Decoder& d, bool subtracts) {
  if (const auto half = subtracts ? std::nullopt : take_halves(d)) {
    lower_on_halves(d, math::VideoOperation::Add, *half);
  } else if (d.instruction().has(Modifier::Cc)) {
    lower_carry_chain(d, subtracts, false);
  } else if (d.take(Modifier::Sat)) {
    const Type type = d.take_type({Type::S32});
    d.emit_with_operands(subtracts ? math::subtract_saturating : math::add_saturating,
                         {type, type, type}, {.type = type});
  } else {
    const Type type = d.take_type(integer_types);
    d.emit_with_operands(subtracts ? subtract_handler(type) : add_handler(type), type, 2);
  }
}

ProductForm take_product_form(Decoder& d, bool is_24_bit) {
  const auto part = static_cast<ProductPart>(
      is_24_bit ? d.take_one_of({Modifier::Lo, Modifier::Hi})
                : d.take_one_of({Modifier::Lo, Modifier::Hi, Modifier::Wide}));
  if (part != ProductPart::Wide) {
    const Type type = d.take_type(is_24_bit ? word_integer_types : integer_types);
    return {part, type, type, is_24_bit};
  }
  const Type type = d.take_type(word_integer_types | TypeSet{Type::U16, Type::S16});
  return {part, type, width_of(type) == 2 ? Type::U32 : Type::U64};
}

/// Emits the product of the next two operands.
void emit_multiply(Decoder& d, const ProductForm& form, Slot destination) {
  const Type type = form.type;
  const Slot a = d.source(type);
  const Slot b = d.source(type);
  const std::vector<TypedSlot> operands{{destination, type}, {a, type}, {b, type}};
  if (form.is_24_bit) {
    d.emit(form.part == ProductPart::Low ? math::multiply24_low : math::multiply24_high, operands,
           {.type = type});
  } else if (form.part == ProductPart::High && width_of(type) == 4) {
    d.emit(
        by_word_type(type, []<typename T>(T) { return lanewise<math::multiply_high_word<T>>(); }),
        {destination, a, b});
  } else if (form.part == ProductPart::High) {
    d.emit(math::multiply_high, operands, {.type = type});
  } else if (form.part == ProductPart::Wide) {
    d.emit(wide_multiply_handler(type), {destination, a, b});
  } else {
    d.emit(by_lane_width(type, []<typename T>(T) { return lanewise<math::multiply<T>>(); }),
           {destination, a, b});
  }
}

void lower_product_sum(Decoder& d, bool is_24_bit, bool takes_carry) {
  const ProductForm form = take_product_form(d, is_24_bit);
  const Type type = form.result;
  const bool sets_carry = !is_24_bit && d.take(Modifier::Cc);
  const bool uses_carry = sets_carry || takes_carry;
  const bool saturates =
      type == Type::S32 && form.part == ProductPart::High && !uses_carry && d.take(Modifier::Sat);
  if (form.part == ProductPart::Low && !is_24_bit && !uses_carry) {
    d.emit_with_operands(
        by_lane_width(type, []<typename T>(T) { return lanewise<math::multiply_add<T>>(); }), type,
        3);
    return;
  }
  const Slot destination = d.destination(type);
  if (form.part == ProductPart::Wide && type == Type::U64 && !uses_carry) {
    d.emit(by_word_type(form.type,
                        []<typename T>(T) { return lanewise<math::multiply_add_wide<T>>(); }),
           {destination, d.source(form.type), d.source(form.type), d.source(type)});
    return;
  }
  const Slot product = d.temporary(type);
  emit_multiply(d, form, product);
  const Slot c = d.source(type);
  if (uses_carry) {
    const Slot carry = takes_carry ? d.function().carry_flag() : false_slot;
    emit_carry_sum(d, {destination, type}, product, c, carry, sets_carry);
  } else if (saturates) {
    d.emit(math::add_saturating, {{destination, type}, {product, type}, {c, type}}, {.type = type});
  } else {
    d.emit(add_handler(type), {destination, product, c});
  }
}

void lower_integer_extremum(Decoder& d, bool wants_minimum) {
  if (const auto half = take_halves(d)) {
    using enum math::VideoOperation;
    lower_on_halves(d, wants_minimum ? Minimum : Maximum, *half);
    return;
  }
  const Type type = d.take_type(integer_types);
  const bool relu = type == Type::S32 && d.take(Modifier::Relu);
  const Handler handler = by_integer_type(type, [&]<typename T>(T) {
    return wants_minimum ? lanewise<math::minimum<T>>() : lanewise<math::maximum<T>>();
  });
  const Slot result = d.emit_with_operands(handler, type, 2).slots[0];
  if (relu) {
    d.emit(lanewise<math::maximum<std::int32_t>>(), {result, result, d.constant(type, 0)});
  }
}

void lower_dot_product(Decoder& d, Scalar scalar, std::size_t half) {
  Modes modes{.type = d.take_type(word_integer_types),
              .source_type = d.take_type(word_integer_types)};
  modes.set_variant(half);
  d.emit_with_operands(scalar, {Type::B32, Type::B32, Type::B32, Type::B32}, modes);
}

}  // namespace

void lower_add(Decoder& d) { lower_integer_sum(d, false); }
void lower_sub(Decoder& d) { lower_integer_sum(d, true); }
void lower_addc(Decoder& d) { lower_carry_chain(d, false, true); }
void lower_subc(Decoder& d) { lower_carry_chain(d, true, true); }

void lower_mul(Decoder& d) {
  const ProductForm form = take_product_form(d, false);
  emit_multiply(d, form, d.destination(form.result));
}

void lower_mul24(Decoder& d) {
  const ProductForm form = take_product_form(d, true);
  emit_multiply(d, form, d.destination(form.result));
}

void lower_mad(Decoder& d) { lower_product_sum(d, false, false); }
void lower_madc(Decoder& d) { lower_product_sum(d, false, true); }
void lower_mad24(Decoder& d) { lower_product_sum(d, true, false); }

void lower_div(Decoder& d) {
  const Type type = d.take_type(integer_types);
  if (width_of(type) == 4) {
    d.emit_with_operands(
        by_word_type(type, []<typename T>(T) { return lanewise<math::word_quotient<T>>(); }), type,
        2);
  } else {
    d.emit_with_operands(math::quotient, {type, type, type}, {.type = type});
  }
}

void lower_rem(Decoder& d) {
  const Type type = d.take_type(integer_types);
  if (width_of(type) == 4) {
    d.emit_with_operands(
        by_word_type(type, []<typename T>(T) { return lanewise<math::word_remainder<T>>(); }), type,
        2);
  } else {
    d.emit_with_operands(math::remainder, {type, type, type}, {.type = type});
  }
}

void lower_abs(Decoder& d) {
  const Type type = d.take_type(signed_types);
  const Handler handler = by_integer_type(
      type, []<typename T>(T) { return lanewise<math::absolute_value<std::make_signed_t<T>>>(); });
  d.emit_with_operands(handler, type, 1);
}

void lower_neg(Decoder& d) {
  const Type type = d.take_type(signed_types);
  d.emit(subtract_handler(type), {d.destination(type), d.constant(type, 0), d.source(type)});
}

void lower_min(Decoder& d) { lower_integer_extremum(d, true); }
void lower_max(Decoder& d) { lower_integer_extremum(d, false); }

void lower_sad(Decoder& d) {
  const Type type = d.take_type(integer_types);
  d.emit_with_operands(math::sum_of_absolute_difference, {type, type, type, type}, {.type = type});
}

void lower_dp4a(Decoder& d) { lower_dot_product(d, math::dot_product4, 0); }
void lower_dp2a(Decoder& d) {
  lower_dot_product(d, math::dot_product2, d.take_one_of({Modifier::Lo, Modifier::Hi}));
}

}  // namespace ptxstep::ptx
