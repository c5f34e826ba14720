#include "ptx/exec/instructions/asynchronous_operands.hpp"

#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {
namespace {

void run_commit_async_group(const Op& op, Warp& warp, LaneMask lanes) {
  if (Observer* observer = observer_of(warp)) {
    for (const unsigned lane : Lanes(lanes)) {
      observer->commit_group({op, warp, lane}, op.modes.variant_as<Asynchrony>());
    }
  }
}

void run_wait_async_group(const Op& op, Warp& warp, LaneMask lanes) {
  if (Observer* observer = observer_of(warp)) {
    for (const unsigned lane : Lanes(lanes)) {
      observer->wait_for_groups({op, warp, lane}, op.modes.variant_as<Asynchrony>(), op.target);
    }
  }
}

TypeSet bulk_reduction_types(math::Reduction reduction, bool is_global) {
  constexpr TypeSet words{Type::U32, Type::S32};
  constexpr TypeSet halves{Type::F16, Type::BF16};
  switch (reduction) {
    case math::Reduction::Add:
      return words | TypeSet{Type::U64} | (is_global ? halves | full_float_types : words);
    case math::Reduction::Minimum:
    case math::Reduction::Maximum:
      return is_global ? long_integer_types | halves : words;
    case math::Reduction::Increment:
    case math::Reduction::Decrement:
      return {Type::U32};
    default:
      return is_global ? TypeSet{Type::B32, Type::B64} : TypeSet{Type::B32};
  }
}

}  // namespace

void take_space_of(Decoder& d, Space space) {
  if (d.take_space() != space) {
    d.unsupported("this form's state spaces");
  }
}

Space take_shared_or_generic(Decoder& d) {
  const Space space = d.take_space();
  if (space != Space::Shared && space != Space::Generic) {
    d.unsupported("this form outside shared memory");
  }
  return space;
}

Slot whole_address(Decoder& d, const Address& address, Space space) {
  const Slot base = address.base_width == 8 ? address.base
                                            : d.compute(resize_handler(Type::U64, Type::U32),
                                                        Type::U64, {address.base});
  const std::uint64_t offset =
      address.offset + (space == Space::Generic ? window_of(address.space) : 0);
  return offset == 0
             ? base
             : d.compute(add_handler(Type::U64), Type::U64, {base, d.constant(Type::U64, offset)});
}

Slot next_whole_address(Decoder& d, Space space) {
  return whole_address(d, next_address(d, space), space);
}

std::uint32_t next_count(Decoder& d) {
  const Operand& operand = d.next_operand();
  if (operand.kind != Operand::Kind::Integer || operand.value > UINT32_MAX) {
    d.invalid("a constant count is needed");
  }
  return static_cast<std::uint32_t>(operand.value);
}

void take_signal(Decoder& d) { d.take_one_of({Modifier::MbarrierCompleteTx}); }

math::Reduction take_bulk_reduction(Decoder& d) {
  using enum Modifier;
  return static_cast<math::Reduction>(d.take_one_of({Add, Min, Max, And, Or, Xor, Inc, Dec}));
}

Modes take_reduction_modes(Decoder& d, Space space) {
  const math::Reduction reduction = take_bulk_reduction(d);
  Modes modes{.type = d.take_type(bulk_reduction_types(reduction, space == Space::Global)),
              .space = space};
  modes.set_variant(reduction);
  if (reduction == math::Reduction::Add && half_types.contains(modes.type)) {
    d.take_one_of({Modifier::Noftz});
  }
  return modes;
}

void lower_commit_group(Decoder& d, Asynchrony kind) {
  d.emit(run_commit_async_group, {}).modes.set_variant(kind);
}

void lower_wait_group(Decoder& d, Asynchrony kind, std::uint32_t max_pending) {
  Op& op = d.emit(run_wait_async_group, {});
  op.modes.set_variant(kind);
  op.target = max_pending;
}

}  // namespace ptxstep::ptx
