#include "ptx/exec/machine/lanewise.hpp"

namespace ptxstep::ptx {

void run_scalar(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const auto source = [&](std::size_t i) {
      return warp.get_bits(op.slots[i], lane, op.widths[i]);
    };
    const Sources sources{source(1), source(2), source(3), source(4)};
    warp.set_bits(op.slots[0], lane, op.widths[0], op.scalar(sources, op.modes));
  }
}

}  // namespace ptxstep::ptx
