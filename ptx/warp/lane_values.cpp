#include "ptx/warp/lane_values.hpp"

#include "base/files.hpp"

namespace ptxstep::ptx {
namespace {

#ifdef __x86_64__
bool host_has_wide_vectors() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

bool host_has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512cd");
}
#else
bool host_has_wide_vectors() { return true; }
bool host_has_avx512() { return false; }
#endif

}  // namespace

bool has_wide_vectors() {
  static const bool available = host_has_wide_vectors() && !environment_variable("PTXSTEP_NO_AVX2");
  return available;
}

bool has_avx512() {
  static const bool available =
      has_wide_vectors() && host_has_avx512() && !environment_variable("PTXSTEP_NO_AVX512");
  return available;
}

}  // namespace ptxstep::ptx
