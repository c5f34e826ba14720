#include "ptx/exec/machine/lanewise.hpp"

#include "base/files.hpp"

namespace ptxstep::ptx {

bool has_wide_vectors() {
#ifdef __x86_64__
  static const bool available = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                                __builtin_cpu_supports("bmi2") &&
                                !environment_variable("PTXSTEP_NO_AVX2");
  return available;
#else
  return false;
#endif
}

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
