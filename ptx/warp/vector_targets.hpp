#pragma once

// Says which targets Highway compiles a source for, and chooses among them. Include it before
// Highway. Highway's own dispatch is in its shared library, which the program must not need.

#include <type_traits>

#include "ptx/warp/lane_values.hpp"

// Its assertions would call the shared library too.
#define HWY_IS_DEBUG_BUILD 0

/// Whether the target that is being compiled has vectors. Highway always adds one that has none.
#ifdef PTXSTEP_WITHOUT_HIGHWAY
#define PTXSTEP_TARGET_HAS_VECTORS 0
#else
#define PTXSTEP_TARGET_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#endif

// PTXSTEP_VECTORIZED_OR(function, fallback) gives the host's best version of `function`.
#ifdef PTXSTEP_WITHOUT_HIGHWAY
#define PTXSTEP_VECTORIZED_OR(function, fallback) fallback
#elif defined(__x86_64__)
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#define PTXSTEP_VECTORIZED_OR(function, fallback) \
  ptx::best_version(fallback, HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
#elif defined(__aarch64__)
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define PTXSTEP_VECTORIZED_OR(function, fallback) \
  ptx::best_version(fallback, HWY_STATIC_DISPATCH(function), nullptr)
#else
#define HWY_COMPILE_ONLY_SCALAR
#define PTXSTEP_VECTORIZED_OR(function, fallback) fallback
#endif

namespace ptxstep::ptx {

/// `wide` is for AVX2 or NEON. A version is null if the build has left it out.
template <typename Function>
Function best_version(Function fallback, std::type_identity_t<Function> wide,
                      std::type_identity_t<Function> avx512) {
  if (avx512 != nullptr && has_avx512()) {
    return avx512;
  }
  return wide != nullptr && has_wide_vectors() ? wide : fallback;
}

}  // namespace ptxstep::ptx
