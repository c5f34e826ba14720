#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

// Handlers that serve as steps of many instructions. `type` matters mostly for its width.

namespace ptxstep::ptx {

Handler move_handler(Type type);
/// Truncates, or extends according to the sign of `from`.
Handler resize_handler(Type to, Type from);
/// Slots: destination, if true, if false, predicate.
Handler select_handler(Type type);
Handler add_handler(Type type);
/// These four take predicates too.
Handler not_handler(Type type);
Handler and_handler(Type type);
Handler or_handler(Type type);
Handler xor_handler(Type type);
/// Compares integers. If the op's variant is 1, the result is inverted.
Handler equal_handler(Type type);
/// Flushes a subnormal f32 to zero.
Handler flush_handler();
/// Widens an f16 or a bf16, or the low half of a packed pair, to f32. A NaN keeps its bits.
Handler widen_half_handler(Type type);

/// The handler for hints, and for ordering that sequential execution already guarantees.
void do_nothing(const Op& op, Warp& warp, LaneMask lanes);

/// Calls `choose` with a value of the unsigned type that holds a lane of `type`.
template <typename Choose>
Handler by_lane_width(Type type, const Choose& choose) {
  return width_of(type) == 8 ? choose(std::uint64_t{}) : choose(std::uint32_t{});
}

/// Calls `choose` with a value of the integer type that matches `type`, of 16 bits or more.
template <typename Choose>
Handler by_integer_type(Type type, const Choose& choose) {
  switch (width_of(type)) {
    case 2:
      return is_signed(type) ? choose(std::int16_t{}) : choose(std::uint16_t{});
    case 4:
      return is_signed(type) ? choose(std::int32_t{}) : choose(std::uint32_t{});
    default:
      return is_signed(type) ? choose(std::int64_t{}) : choose(std::uint64_t{});
  }
}

/// Like by_integer_type, but also for 8 bits.
template <typename Choose>
Handler by_any_integer_type(Type type, const Choose& choose) {
  if (width_of(type) == 1) {
    return is_signed(type) ? choose(std::int8_t{}) : choose(std::uint8_t{});
  }
  return by_integer_type(type, choose);
}

/// Like by_integer_type, for a type of 32 bits.
template <typename Choose>
Handler by_word_type(Type type, const Choose& choose) {
  return is_signed(type) ? choose(std::int32_t{}) : choose(std::uint32_t{});
}

/// Calls `choose` with a double for f64, and with a float for f32.
template <typename Choose>
Handler by_float_type(Type type, const Choose& choose) {
  return type == Type::F64 ? choose(double{}) : choose(float{});
}

}  // namespace ptxstep::ptx
