#include "check/cpu/stored_values.hpp"

#include <cstring>
#include <utility>

#include "ptx/exec/math/integer.hpp"
#include "ptx/exec/math/reduction.hpp"

namespace ptxstep::ptx {

LaneMask silent_lanes(const Op& op, Warp& warp, const MemoryAccess& event) {
  const bool is_store = event.access.kind == AccessKind::Store;
  const std::uint32_t width = width_of(op.modes.type);
  LaneMask silent = 0;
  std::uint64_t previous = UINT64_MAX;
  std::uint64_t value = 0;
  for (const unsigned lane : Lanes(op.modes.count == 1 ? event.step.lanes : 0)) {
    if (std::exchange(previous, event.offset(lane)) != event.offset(lane)) {
      value = 0;
      std::memcpy(&value, event.contents + previous, width);
    }
    const std::uint64_t old = value;
    const auto operand = [&](std::size_t i) { return warp.get_bits(op.slots[i], lane, width); };
    value = is_store ? operand(1) : math::reduce({old, operand(2), operand(3)}, op.modes);
    value &= math::low_mask(std::uint64_t{8} * width);
    silent |= value == old ? 1U << lane : 0;
  }
  return silent;
}

}  // namespace ptxstep::ptx
