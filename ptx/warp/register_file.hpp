#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "ptx/ir/types.hpp"
#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// A byte offset in a warp's register file, which also holds constants and special registers. A
/// predicate is one LaneMask. Any other value is 32 consecutive lanes, of 8 bytes each for a 64-bit
/// value and otherwise of 4. The bits above a narrower value are undefined.
using Slot = std::uint32_t;

/// The integer that holds one lane of a `T` in the register file.
template <typename T>
using LaneStorage = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <typename T>
T read_unaligned(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <typename T>
void write_unaligned(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

/// A view of one warp's registers.
class RegisterFile {
 public:
  RegisterFile() = default;
  explicit RegisterFile(std::byte* start) : start_(start) {}

  std::byte* at(Slot slot) const { return start_ + slot; }

  LaneMask predicate(Slot slot) const { return read_unaligned<LaneMask>(at(slot)); }
  void set_predicate(Slot slot, LaneMask lanes, LaneMask values) const {
    write_unaligned(at(slot), (predicate(slot) & ~lanes) | (values & lanes));
  }

  template <typename T>
  T get(Slot slot, std::size_t lane) const {
    return static_cast<T>(read_unaligned<LaneStorage<T>>(at(slot) + lane * sizeof(LaneStorage<T>)));
  }
  template <typename T>
  void set(Slot slot, std::size_t lane, T value) const {
    write_unaligned(at(slot) + lane * sizeof(LaneStorage<T>), static_cast<LaneStorage<T>>(value));
  }

  /// A value of `width` bytes, zero-extended. A width of zero means a predicate.
  std::uint64_t get_bits(Slot slot, std::size_t lane, std::uint32_t width) const {
    if (width == 0) {
      return (predicate(slot) >> lane) & 1U;
    }
    return width == 8 ? get<std::uint64_t>(slot, lane)
                      : get<std::uint32_t>(slot, lane) & (UINT32_MAX >> (32 - 8 * width));
  }
  void set_bits(Slot slot, std::size_t lane, std::uint32_t width, std::uint64_t bits) const {
    if (width == 0) {
      set_predicate(slot, 1U << lane, bits != 0 ? all_lanes : 0);
    } else if (width == 8) {
      set(slot, lane, bits);
    } else {
      set(slot, lane, static_cast<std::uint32_t>(bits));
    }
  }

 private:
  std::byte* start_ = nullptr;
};

/// The width that `get_bits` and `set_bits` take for a type.
inline std::uint8_t lane_width(Type type) {
  return type == Type::Pred ? 0 : static_cast<std::uint8_t>(width_of(type));
}

}  // namespace ptxstep::ptx
