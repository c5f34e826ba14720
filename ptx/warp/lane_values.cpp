#include "ptx/warp/lane_values.hpp"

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

}  // namespace ptxstep::ptx
