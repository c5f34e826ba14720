#include "ptx/exec/instructions/memory_operands.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {

bool take_ordering(Decoder& d) {
  using enum Modifier;
  d.take(Mmio);
  const bool has_order = d.take_any({Volatile, Relaxed, Acquire, Release, AcqRel}).has_value();
  d.take_any({Cta, Cluster, Gpu, Sys});
  return has_order;
}

bool take_cache_hints(Decoder& d) {
  using enum Modifier;
  d.take_any({L1EvictNormal, L1EvictUnchanged, L1EvictFirst, L1EvictLast, L1NoAllocate});
  d.take_any({L2EvictNormal, L2EvictFirst, L2EvictLast});
  d.take_any({L2Prefetch64, L2Prefetch128, L2Prefetch256});
  return d.take(L2CacheHint);
}

std::uint8_t take_vector_length(Decoder& d) {
  const auto index = d.take_any({Modifier::V2, Modifier::V4, Modifier::V8});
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
