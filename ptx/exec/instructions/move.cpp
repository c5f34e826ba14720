#include "ptx/exec/instructions/move.hpp"

#include <bit>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

Type bit_type_of_width(std::size_t width) {
  return std::array{Type::B8, Type::B16, Type::B32, Type::B64}.at(
      static_cast<std::size_t>(std::countr_zero(width)));
}

Handler join_handler(std::size_t half_width) {
  if (half_width == 1) {
    return lanewise<math::join_halves<std::uint8_t>>();
  }
  return half_width == 2 ? lanewise<math::join_halves<std::uint16_t>>()
                         : lanewise<math::join_halves<std::uint32_t>>();
}

void emit_split(Decoder& d, const std::vector<Slot>& to, const std::vector<Slot>& from,
                std::size_t size) {
  const Type whole = bit_type_of_width(size / from.size());
  const Handler handler =
      by_lane_width(whole, []<typename T>(T) { return lanewise<math::bits_from<T>>(); });
  const std::size_t each = to.size() / from.size();
  for (std::size_t i = 0; i < to.size(); ++i) {
    d.emit(handler, {to[i], from[i / each], d.constant(whole, 8 * size / to.size() * (i % each))});
  }
}

/// The type of each part of an operand of a mov of `count` values of `type`.
Type moved_part_type(Decoder& d, Type type, std::size_t count, std::size_t parts) {
  if (parts == count && type != Type::B128) {
    return type;
  }
  const std::size_t width = parts == 0 ? 0 : width_of(type) / parts;
  if (count != 1 || type_class(type) != TypeClass::Bits || !std::has_single_bit(parts) ||
      parts > 4 || width == 0 || width > 8) {
    d.unsupported("this way to pack a vector");
  }
  return bit_type_of_width(width);
}

}  // namespace

void regroup(Decoder& d, const std::vector<Slot>& to, std::vector<Slot> from, std::size_t size) {
  if (from.size() < to.size()) {
    emit_split(d, to, from, size);
    return;
  }
  if (from.size() == to.size()) {
    // Copy through temporaries, because the move may permute the parts.
    const Type type = bit_type_of_width(size / to.size());
    for (Slot& part : from) {
      part = d.compute(move_handler(type), type, {part});
    }
    for (std::size_t i = 0; i < to.size(); ++i) {
      d.emit(move_handler(type), {to[i], from[i]});
    }
  }
  for (std::size_t count = from.size() / 2; count >= to.size(); count /= 2) {
    for (std::size_t i = 0; i < count; ++i) {
      const Slot joined = count == to.size() ? to[i] : d.temporary(bit_type_of_width(size / count));
      d.emit(join_handler(size / count / 2), {joined, from[2 * i], from[2 * i + 1]});
      from[i] = joined;
    }
  }
}

void lower_mov(Decoder& d) {
  const Type type = d.take_type(plain_types | TypeSet{Type::Pred, Type::B128});
  const std::size_t count = type == Type::Pred ? 1 : take_vector_length(d);
  const std::vector<Operand> to = d.parts_of(d.next_operand());
  const std::vector<Operand> from = d.parts_of(d.next_operand());
  const Type to_type = moved_part_type(d, type, count, to.size());
  const Type from_type = moved_part_type(d, type, count, from.size());
  if (to.size() == 1 && from.size() == 1) {
    d.emit(move_handler(type), {d.destination(to[0], type), d.source(from[0], type)});
    return;
  }
  std::vector<Slot> destinations(to.size());
  std::vector<Slot> sources(from.size());
  for (std::size_t i = 0; i < to.size(); ++i) {
    destinations[i] = d.destination(to[i], to_type);
  }
  for (std::size_t i = 0; i < from.size(); ++i) {
    sources[i] = d.source(from[i], from_type);
  }
  regroup(d, destinations, sources, width_of(type) * count);
}

}  // namespace ptxstep::ptx
