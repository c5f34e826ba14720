#pragma once

#include <array>

#include "ptx/warp/register_file.hpp"

// Marks a loop over lanes as safe to vectorise. A destination may also be a source, but no lane may
// read what another lane writes.
#ifdef __clang__
#define PTXSTEP_INDEPENDENT_LANES
#else
#define PTXSTEP_INDEPENDENT_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

#ifdef __x86_64__
#define PTXSTEP_WIDE_VECTORS [[gnu::target("avx2,fma,bmi2"), gnu::flatten]]
#else
#define PTXSTEP_WIDE_VECTORS
#endif

namespace ptxstep::ptx {

/// Whether functions marked PTXSTEP_WIDE_VECTORS may run.
bool has_wide_vectors();
bool has_avx512();

/// Each lane's mask bit. A table, because a shift by the lane number does not always vectorise.
template <typename T>
constexpr std::array<T, warp_size> lane_bits = [] {
  std::array<T, warp_size> bits{};
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    bits[lane] = T{1} << lane;
  }
  return bits;
}();

/// All ones if `lane` is in `lanes`, or else zero.
template <typename T>
T lane_selector(LaneMask lanes, std::size_t lane) {
  return (lanes & lane_bits<T>[lane]) != 0 ? ~T{0} : T{0};
}

/// The lanes of one slot, as values of `T`.
template <typename T>
class LaneValues {
 public:
  explicit LaneValues(const std::byte* start) : start_(start) {}

  T operator[](std::size_t lane) const {
    using Stored = std::conditional_t<std::is_floating_point_v<T>, T, LaneStorage<T>>;
    return static_cast<T>(read_unaligned<Stored>(start_ + lane * sizeof(Stored)));
  }

 private:
  const std::byte* start_;
};

template <>
class LaneValues<bool> {
 public:
  explicit LaneValues(const std::byte* start) : mask_(read_unaligned<LaneMask>(start)) {}

  bool operator[](std::size_t lane) const { return (mask_ & lane_bits<LaneMask>[lane]) != 0; }

 private:
  LaneMask mask_;
};

}  // namespace ptxstep::ptx
