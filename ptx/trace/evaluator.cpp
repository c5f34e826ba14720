#include "ptx/trace/evaluator.hpp"

#include <algorithm>

#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/machine/synchronization.hpp"

namespace ptxstep::ptx {

Evaluator::Evaluator(const TracedKernel& kernel) {
  launch_.kernel = &kernel.lowered();
  block_.launch = &launch_;
  block_.tally = &tally_;
  warp_.block = &block_;
  warp_.register_lines.resize(divide_up(kernel.lowered().registers.size(), sizeof(RegisterLine)));
  std::ranges::copy(kernel.lowered().registers, warp_.at(0));
}

void Evaluator::set_input(const Input& input, unsigned lane, std::uint64_t bits) {
  if (input.use != nullptr) {
    warp_.set_bits(input.use->slot, lane, lane_width(input.use->declared), bits);
  }
}

bool Evaluator::run(const TraceSite& site, LaneMask lanes) {
  warp_.live = lanes;
  try {
    for (std::uint32_t i = site.uses->first_op; i < site.uses->end_op; ++i) {
      const Op& op = launch_.kernel->ops[i];
      if (op.flow == Flow::Next) {
        op.handler(op, warp_, lanes);
      } else if (op.flow != Flow::Collective || !try_collective(op, warp_, lanes)) {
        return false;
      }
    }
  } catch (const Fault&) {
    return false;
  }
  return true;
}

std::uint64_t Evaluator::result(const TraceSite& site, std::size_t index, unsigned lane) {
  const RegisterUse& written = site.uses->writes.at(index);
  return warp_.get_bits(written.slot, lane, lane_width(written.declared));
}

}  // namespace ptxstep::ptx
