#pragma once

#include <bit>
#include <cstdint>

namespace ptxstep::ptx {

constexpr std::uint32_t warp_size = 32;

/// One bit for each lane of a warp.
using LaneMask = std::uint32_t;
constexpr LaneMask all_lanes = UINT32_MAX;

/// The numbers of the lanes in a mask, lowest first.
class Lanes {
 public:
  explicit Lanes(LaneMask mask) : mask_(mask) {}

  Lanes begin() const { return *this; }
  static Lanes end() { return Lanes(0); }
  unsigned operator*() const { return static_cast<unsigned>(std::countr_zero(mask_)); }
  void operator++() { mask_ &= mask_ - 1; }
  friend bool operator==(Lanes, Lanes) = default;

 private:
  LaneMask mask_;
};

inline unsigned first_lane(LaneMask mask) { return *Lanes(mask); }

}  // namespace ptxstep::ptx
