#include "ptx/exec/math/conversion.hpp"

#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/math/floating.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet convertible_types =
    integer_types | full_float_types | TypeSet{Type::U8, Type::S8, Type::F16, Type::BF16};

Scalar take_conversion(Decoder& d, Modes& modes) {
  const bool to_float = is_float(modes.type);
  const bool from_float = is_float(modes.source_type);
  modes.saturate = d.take("sat");
  if (!to_float && !from_float) {
    return modes.saturate ? math::saturate_integer : nullptr;
  }
  modes.flush = (modes.type == Type::F32 || modes.source_type == Type::F32) && d.take("ftz");
  if (!to_float) {
    modes.rounding = static_cast<Rounding>(d.take_one_of({"rni", "rzi", "rmi", "rpi"}));
    return math::float_to_integer;
  }
  if (modes.type == modes.source_type) {
    const auto integral = d.take_any({"rni", "rzi", "rmi", "rpi"});
    modes.rounding = static_cast<Rounding>(integral.value_or(0));
    return integral ? math::round_to_integral : math::float_to_float;
  }
  if (!from_float || width_of(math::unpacked(modes.type)) < width_of(modes.source_type)) {
    modes.rounding = static_cast<Rounding>(d.take_one_of({"rn", "rz", "rm", "rp"}));
  } else {
    modes.rounding = d.take_rounding().value_or(Rounding::NearestEven);
  }
  if (half_types.contains(modes.type) && modes.source_type == Type::F32) {
    modes.relu = d.take("relu");
    modes.finite = d.take("satfinite");
  }
  return from_float ? math::float_to_float : math::integer_to_float;
}

}  // namespace

void lower_cvt(Decoder& d) {
  const Type to = d.take_type(convertible_types | half_types);
  const Type from = d.take_type(math::is_packed(to) ? TypeSet{Type::F32} : convertible_types);
  Modes modes{.type = to, .source_type = from};
  const Scalar scalar = take_conversion(d, modes);
  std::vector<TypedSlot> operands{{d.destination(d.next_operand(), to, Fit::OrWider), to},
                                  {d.source(d.next_operand(), from, Fit::OrWider), from}};
  if (math::is_packed(to)) {
    operands.push_back({d.source(from), from});
  }
  if (scalar != nullptr) {
    d.emit(scalar, operands, modes);
    return;
  }
  const Slot destination = operands[0].slot;
  d.emit(resize_handler(to, from), {destination, operands[1].slot});
  if (width_of(to) < 4) {
    d.emit(resize_handler(Type::B32, to), {destination, destination});
  }
}

}  // namespace ptxstep::ptx
