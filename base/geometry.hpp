#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include <fmt/core.h>

namespace ptxstep {

/// An address on the device. It is its own type so that it cannot be taken for a host pointer.
struct DeviceAddress {
  std::uint64_t value = 0;

  friend auto operator<=>(DeviceAddress, DeviceAddress) = default;
  friend DeviceAddress operator+(DeviceAddress address, std::uint64_t bytes) {
    return {address.value + bytes};
  }
  friend std::uint64_t operator-(DeviceAddress end, DeviceAddress begin) {
    return end.value - begin.value;
  }
};

inline std::string to_string(DeviceAddress address) { return fmt::format("{:#x}", address.value); }

/// The size of a grid, cluster or block, or a position in one.
struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  std::uint64_t volume() const { return std::uint64_t{x} * y * z; }
  friend bool operator==(const Dim3&, const Dim3&) = default;
};

/// The position of number `index` in a box of `size`, with x changing fastest.
inline Dim3 position_in(const Dim3& size, std::uint64_t index) {
  if (index < size.x) {
    return {static_cast<std::uint32_t>(index), 0, 0};
  }
  const std::uint64_t row = index / size.x;
  return {static_cast<std::uint32_t>(index % size.x), static_cast<std::uint32_t>(row % size.y),
          static_cast<std::uint32_t>(row / size.y)};
}

inline std::string to_string(const Dim3& dim) {
  return fmt::format("({},{},{})", dim.x, dim.y, dim.z);
}

}  // namespace ptxstep
