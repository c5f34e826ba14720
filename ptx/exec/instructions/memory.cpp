#include "ptx/exec/address_space.hpp"
#include "ptx/exec/instructions/asynchronous.hpp"
#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/loads_and_stores.hpp"

namespace ptxstep::ptx {
namespace {

constexpr TypeSet storable_types = plain_types | TypeSet{Type::B8, Type::U8, Type::S8};

/// These take the width of one part from `modes.source_type`.
std::uint64_t pack_parts(const Sources& in, const Modes& modes) {
  const std::uint32_t bits = 8 * width_of(modes.source_type);
  const std::uint64_t low = in.a | (in.b << bits);
  return modes.count == 2 ? low : low | (in.c << (2 * bits)) | (in.d << (3 * bits));
}

std::uint64_t unpack_part(const Sources& in, const Modes& modes) {
  return in.a >> (8 * width_of(modes.source_type) * modes.variant);
}

Modes packing_modes(Decoder& d, Type whole, const Operand& vector) {
  const std::size_t count = vector.items.size();
  if (!bit_types.contains(whole) || (count != 2 && count != 4) || count > width_of(whole)) {
    d.unsupported("this way to pack a vector");
  }
  const std::size_t width = width_of(whole) / count;
  return {.type = whole,
          .source_type = std::array{Type::B8, Type::B16, Type::B32}.at(width / 2),
          .count = static_cast<std::uint8_t>(count)};
}

void lower_pack(Decoder& d, Type type, const Operand& whole, const Operand& parts) {
  const Modes modes = packing_modes(d, type, parts);
  std::vector<TypedSlot> operands{{d.destination(whole, type), type}};
  for (const Operand& part : parts.items) {
    operands.push_back({d.source(part, modes.source_type), modes.source_type});
  }
  d.emit(pack_parts, operands, modes);
}

void lower_unpack(Decoder& d, Type type, const Operand& parts, const Operand& whole) {
  Modes modes = packing_modes(d, type, parts);
  const Slot source = d.source(whole, type);
  for (const Operand& part : parts.items) {
    d.emit(unpack_part,
           {{d.destination(part, modes.source_type), modes.source_type}, {source, type}}, modes);
    ++modes.variant;
  }
}

const Operand& without_single_braces(const Operand& operand) {
  return operand.kind == Operand::Kind::Vector && operand.items.size() == 1 ? operand.items[0]
                                                                            : operand;
}

Space take_addressable_space(Decoder& d) {
  const Space space = d.take_space();
  if (space == Space::Generic) {
    d.unsupported("this state space");
  }
  return space;
}

void run_is_in_space(const Op& op, Warp& warp, LaneMask lanes) {
  LaneMask results = 0;
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t address = warp.get_bits(op.slots[1], lane, 8);
    Space space = space_at(address);
    // Constants and kernel parameters lie within the global window.
    if (op.modes.space == Space::Constant) {
      const MappedRegion* region = warp.block->launch->memory->find(address);
      space = region != nullptr && region->is_constant() ? Space::Constant : space;
    } else if (op.modes.space == Space::Global && space == Space::Parameter) {
      space = Space::Global;
    }
    results |= space == op.modes.space ? 1U << lane : 0;
  }
  warp.set_predicate(op.slots[0], lanes, results);
}

}  // namespace

void lower_mov(Decoder& d) {
  const Type type = d.take_type(plain_types | TypeSet{Type::Pred});
  const Operand& to = without_single_braces(d.next_operand());
  const Operand& from = without_single_braces(d.next_operand());
  if (to.kind == Operand::Kind::Vector) {
    lower_unpack(d, type, to, from);
  } else if (from.kind == Operand::Kind::Vector) {
    lower_pack(d, type, to, from);
  } else {
    d.emit(move_handler(type), {d.destination(to, type), d.source(from, type)});
  }
}

void lower_ld(Decoder& d) {
  const Modes modes{
      .type = d.take_type(storable_types), .space = d.take_space(), .count = take_vector_length(d)};
  const bool may_poll = take_ordering(d) || d.take("cv");
  d.take_any({"ca", "cg", "cs", "lu"});
  d.take("weak");
  d.take("nc");
  const bool has_policy = take_cache_hints(d);
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(d.destination(element, modes.type, Fit::OrWider));
  }
  const Address address = next_address(d, modes.space);
  if (has_policy) {
    d.source(Type::B64);
  }
  const Handler handler = load_handler(modes.type);
  Op& op = emit_access(d, handler, address, values, modes);
  if (may_poll) {
    note_communication(d, op);
  }
}

void lower_st(Decoder& d) {
  if (d.take("async")) {
    lower_st_async(d);
    return;
  }
  const Modes modes{
      .type = d.take_type(storable_types), .space = d.take_space(), .count = take_vector_length(d)};
  take_ordering(d);
  d.take_any({"wb", "cg", "cs", "wt"});
  d.take("weak");
  const bool has_policy = take_cache_hints(d);
  const Address address = next_address(d, modes.space);
  if (address.space == Space::Constant) {
    d.invalid("constant memory cannot be written");
  }
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(d.source(element, modes.type, Fit::OrWider));
  }
  if (has_policy) {
    d.source(Type::B64);
  }
  const Handler handler = store_handler(modes.type);
  emit_access(d, handler, address, values, modes);
}

void lower_cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const Space space = take_addressable_space(d);
  const Type type = d.take_type({Type::U64});
  const Slot destination = d.destination(type);
  const Operand& operand = d.next_operand();
  // A function's parameter is in local memory, whatever the instruction calls it.
  const bool names_variable = d.variable_named(operand) != nullptr;
  const std::uint64_t window = window_of(names_variable ? d.address(operand, space).space : space);
  d.emit(add_handler(type), {destination, d.source(operand, type),
                             d.constant(type, from_generic ? 0 - window : window)});
}

void lower_isspacep(Decoder& d) {
  const Modes modes{.space = take_addressable_space(d)};
  d.emit(run_is_in_space, {d.destination(Type::Pred), d.source(Type::U64)}, modes);
}

void lower_prefetch(Decoder& d) {
  const Space space = d.take_space();
  d.take_one_of({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  next_address(d, space);
  d.emit(do_nothing, {});
}

void lower_createpolicy(Decoder& d) {
  d.take_one_of({"fractional"});
  d.take_one_of({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  d.take_any({"L2::evict_first", "L2::evict_unchanged"});
  const Type type = d.take_type({Type::B64});
  d.emit(move_handler(type), {d.destination(type), d.constant(type, 0)});
  if (d.operands_left() != 0) {
    d.source(Type::F32);
  }
}

}  // namespace ptxstep::ptx
