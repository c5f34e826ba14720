#include "harness/compile/standard_headers.hpp"

#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// A header that C has as <name.h> and C++ as <cname>.
struct CHeader {
  std::string_view name;
  /// Set if libcu++ defines the same global names. Its header is then used if installed, because
  /// CUB and cooperative groups include it too and the two definitions would clash.
  bool prefer_libcudacxx;
  std::string_view text;
  std::string_view names_in_std;
};

constexpr std::string_view stdint_text = R"(
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef int64_t intmax_t;
typedef uint64_t uintmax_t;
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT64_MAX 9223372036854775807LL
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define UINT64_MAX 18446744073709551615ULL
#define SIZE_MAX UINT64_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
)";

constexpr std::string_view limits_text = R"(
#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SHRT_MAX 32767
#define INT_MAX 2147483647
#define LONG_MAX 9223372036854775807L
#define LLONG_MAX 9223372036854775807LL
#define SCHAR_MIN (-SCHAR_MAX - 1)
#define SHRT_MIN (-SHRT_MAX - 1)
#define INT_MIN (-INT_MAX - 1)
#define LONG_MIN (-LONG_MAX - 1)
#define LLONG_MIN (-LLONG_MAX - 1)
#define UCHAR_MAX 255
#define USHRT_MAX 65535
#define UINT_MAX 4294967295U
#define ULONG_MAX 18446744073709551615UL
#define ULLONG_MAX 18446744073709551615ULL
)";

// Some versions of libcu++ redefine these macros, INFINITY and NAN, which gives warning 47.
constexpr std::string_view float_text = R"(
#pragma nv_diag_suppress 47
#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_EPSILON 1.19209289550781250e-7F
#define FLT_MIN 1.17549435082228751e-38F
#define FLT_MAX 3.40282346638528860e+38F
#define DBL_MANT_DIG 53
#define DBL_EPSILON 2.22044604925031308e-16
#define DBL_MIN 2.22507385850720138e-308
#define DBL_MAX 1.79769313486231571e+308
)";

constexpr std::string_view math_text = R"(
#pragma nv_diag_suppress 47
#ifndef INFINITY
#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#endif
#ifndef NAN
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#endif
#ifndef HUGE_VAL
#define HUGE_VAL (__builtin_bit_cast(double, 0x7ff0000000000000))
#define HUGE_VALF (__builtin_bit_cast(float, 0x7f800000))
#endif
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
)";

constexpr std::string_view math_names =
    "abs acos acosf acosh asin asinf asinh atan atan2 atan2f atanf atanh cbrt ceil ceilf copysign "
    "copysignf cos cosf cosh erf erfc erff exp exp2 exp2f expf expm1 fabs fabsf fdim floor floorf "
    "fma fmaf fmax fmaxf fmin fminf fmod fmodf frexp hypot ilogb isfinite isinf isnan ldexp lgamma "
    "llrint llround log log10 log1p log2 log2f logb logf lrint lround modf nan nanf nearbyint "
    "nextafter pow powf remainder remquo rint round roundf scalbn signbit sin sinf sinh sqrt sqrtf "
    "tan tanf tanh tanhf tgamma trunc";

constexpr std::string_view stddef_text = R"(
// libcu++'s is not a constant expression.
#undef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
namespace std { typedef decltype(nullptr) nullptr_t; }
)";

// NVRTC has assert, printf, malloc and memcpy built in.
constexpr std::array<CHeader, 11> c_headers{{
    {"assert", false, "", ""},
    {"float", false, float_text, ""},
    {"inttypes", false, "#include <stdint.h>\n", ""},
    {"limits", true, limits_text, ""},
    {"math", false, math_text, math_names},
    {"stdbool", false, "", ""},
    {"stddef", false, stddef_text, "size_t ptrdiff_t"},
    {"stdint", true, stdint_text,
     "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t "
     "intmax_t uintmax_t"},
    {"stdio", false, "", "size_t printf"},
    {"stdlib", false, "", "size_t abs labs llabs malloc free"},
    {"string", false, "", "size_t memcpy memset"},
}};

// This header uses reserved identifiers, so that the user's macros cannot change it.
constexpr std::string_view algorithm_text = R"(#pragma once
namespace std {
template <class _T> __device__ constexpr const _T& min(const _T& __a, const _T& __b) {
  return __b < __a ? __b : __a;
}
template <class _T> __device__ constexpr const _T& max(const _T& __a, const _T& __b) {
  return __a < __b ? __b : __a;
}
template <class _T> __device__ constexpr const _T& clamp(const _T& __x, const _T& __a, const _T& __b) {
  return std::min(std::max(__x, __a), __b);
}
}
)";

// The functions are templates, so that they give way to any that a header or the user declares.
constexpr std::string_view prelude_text = R"(typedef unsigned short ushort;
typedef unsigned int uint;
template <int = 0> __device__ __forceinline__ void cudaGridDependencySynchronize() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}
template <int = 0> __device__ __forceinline__ void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;");
}
)";

// The real cuda.h declares host functions. This stand-in has only what device code uses.
constexpr std::string_view driver_header_text = R"(#pragma once
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef unsigned int cuuint32_t;
typedef unsigned long long cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef struct alignas(64) CUtensorMap_st { cuuint64_t opaque[16]; } CUtensorMap;
)";

/// The real cub/cub.cuh also includes the device-wide algorithms, which are host code.
std::string cub_header_text() {
  constexpr std::string_view parts =
      "block/block_adjacent_difference block/block_discontinuity block/block_exchange "
      "block/block_histogram block/block_load block/block_merge_sort block/block_radix_rank "
      "block/block_radix_sort block/block_reduce block/block_scan block/block_shuffle "
      "block/block_store warp/warp_exchange warp/warp_load warp/warp_merge_sort warp/warp_reduce "
      "warp/warp_scan warp/warp_store thread/thread_operators thread/thread_search";
  std::string text;
  for (const std::string_view part : split(parts, ' ')) {
    text += fmt::format("#include <cub/{}.cuh>\n", part);
  }
  return text;
}

std::string c_header_text(const CHeader& header) {
  std::string text = "#pragma once\n";
  if (header.prefer_libcudacxx) {
    text += fmt::format(
        "#if __has_include(<cuda/std/c{0}>)\n#include <cuda/std/c{0}>\n#else{1}#endif\n",
        header.name, header.text);
  } else {
    text += header.text;
  }
  for (const std::string_view name : split(header.names_in_std, ' ')) {
    if (!name.empty()) {
      text += fmt::format("namespace std {{ using ::{}; }}\n", name);
    }
  }
  return text;
}

std::vector<SourceFile> make_standard_headers() {
  std::vector<SourceFile> headers{{"algorithm", std::string(algorithm_text)},
                                  {"initializer_list", ""},
                                  {std::string(prelude_header_name), std::string(prelude_text)},
                                  {"cuda.h", std::string(driver_header_text)},
                                  {"cub/cub.cuh", cub_header_text()}};
  for (const CHeader& header : c_headers) {
    headers.push_back({fmt::format("{}.h", header.name), c_header_text(header)});
    headers.push_back(
        {fmt::format("c{}", header.name), fmt::format("#include <{}.h>\n", header.name)});
  }
  for (const char* name :
       {"array", "bit", "complex", "concepts", "functional", "iterator", "limits", "numeric",
        "optional", "span", "tuple", "type_traits", "utility"}) {
    headers.push_back({name, fmt::format("#include <cuda/std/{}>\n"
                                         "namespace std {{ using namespace ::cuda::std; }}\n",
                                         name)});
  }
  return headers;
}

}  // namespace

const std::vector<SourceFile>& standard_headers() {
  static const std::vector<SourceFile> headers = make_standard_headers();
  return headers;
}

}  // namespace ptxstep
