#include "ptx/exec/instructions/memory_operands.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {

bool take_ordering(Decoder& d) {
  d.take("mmio");
  const bool has_order =
      d.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}).has_value();
  d.take_any({"cta", "cluster", "gpu", "sys"});
  return has_order;
}

bool take_cache_hints(Decoder& d) {
  d.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
              "L1::no_allocate"});
  d.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  return d.take("L2::cache_hint");
}

std::uint8_t take_vector_length(Decoder& d) {
  const auto index = d.take_any({"v2", "v4", "v8"});
  return static_cast<std::uint8_t>(index ? 2U << *index : 1U);
}

Modes take_accessed_type(Decoder& d, TypeSet types) {
  const Type type = d.take_type(types);
  const Space space = d.take_space();
  if (type == Type::B128) {
    return {.type = Type::B64, .space = space, .count = 2};
  }
  return {.type = type, .space = space, .count = take_vector_length(d)};
}

std::vector<Operand> next_elements(Decoder& d, std::size_t count) {
  const Operand& operand = d.next_operand();
  std::vector<Operand> elements =
      operand.kind == Operand::Kind::Sink ? std::vector(count, operand) : d.parts_of(operand);
  if (elements.size() != count) {
    d.invalid(fmt::format("the vector must have {}", counted(count, "element")));
  }
  return elements;
}

Address next_address(Decoder& d, Space space) {
  const Operand& operand = d.next_operand();
  if (operand.kind != Operand::Kind::Address) {
    d.unsupported("addresses that are not in brackets");
  }
  return d.address(operand, space);
}

Op& emit_access(Decoder& d, Handler handler, const Address& address,
                const std::vector<Slot>& values, Modes modes) {
  modes.space = address.space;
  Op& op = d.emit(handler, {address.base}, modes);
  op.widths[0] = address.base_width;
  op.offset = address.offset;
  std::ranges::copy(values, op.slots.begin() + 1);
  return op;
}

void note_communication(Decoder& d, Op& op) {
  op.notes |= note_polls;
  if (op.modes.space == Space::Global || op.modes.space == Space::Generic) {
    d.kernel().output().needs_block_order = true;
  }
}

}  // namespace ptxstep::ptx
