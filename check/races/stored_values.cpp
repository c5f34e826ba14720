#include "check/races/stored_values.hpp"

#include <cstring>
#include <utility>

#include "ptx/exec/math/integer.hpp"
#include "ptx/exec/math/reduction.hpp"

namespace ptxstep::ptx {

bool lanes_store_other_values(const Accesses& accesses, unsigned lane) {
  const Op& op = accesses.op;
  const std::uint32_t width = width_of(op.modes.type);
  for (const unsigned other : Lanes(accesses.lanes & ((1U << lane) - 1))) {
    for (std::size_t i = 1; i <= op.modes.count && accesses.offset(other) == accesses.offset(lane);
         ++i) {
      if (accesses.warp.get_bits(op.slots[i], other, width) !=
          accesses.warp.get_bits(op.slots[i], lane, width)) {
        return true;
      }
    }
  }
  return false;
}

LaneMask idle_lanes(const Accesses& accesses) {
  const bool is_store = accesses.access.kind == AccessKind::Store;
  const Op& op = accesses.op;
  const std::uint32_t width = width_of(op.modes.type);
  LaneMask idle = 0;
  std::uint64_t previous = UINT64_MAX;
  std::uint64_t value = 0;
  for (const unsigned lane : Lanes(op.modes.count == 1 ? accesses.lanes : 0)) {
    if (std::exchange(previous, accesses.offset(lane)) != accesses.offset(lane)) {
      value = 0;
      std::memcpy(&value, accesses.host + previous, width);
    }
    const std::uint64_t old = value;
    const auto operand = [&](std::size_t i) {
      return accesses.warp.get_bits(op.slots[i], lane, width);
    };
    value = is_store ? operand(1) : math::reduce({old, operand(2), operand(3)}, op.modes);
    value &= math::low_mask(std::uint64_t{8} * width);
    idle |= value == old ? 1U << lane : 0;
  }
  return idle;
}

}  // namespace ptxstep::ptx
