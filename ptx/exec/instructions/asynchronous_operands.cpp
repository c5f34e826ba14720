#include "ptx/exec/instructions/asynchronous_operands.hpp"

#include "ptx/exec/address_space.hpp"
#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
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

void lower_commit_group(Decoder& d, Asynchrony kind) {
  d.emit(run_commit_async_group, {}).modes.set_variant(kind);
}

void lower_wait_group(Decoder& d, Asynchrony kind, std::uint32_t most_pending) {
  Op& op = d.emit(run_wait_async_group, {});
  op.modes.set_variant(kind);
  op.target = most_pending;
}

}  // namespace ptxstep::ptx
