#pragma once

#include <cstdint>

#include "ptx/exec/program/op.hpp"

// The video instructions as pure functions of one lane. `modes.type` gives the result's sign,
// `modes.source_type` that of a, and the source d holds the bits of a VideoForm.

namespace ptxstep::ptx::math {

enum class VideoOperation : std::uint8_t {
  Add,
  Minimum,
  Maximum,
  Subtract,
  AbsoluteDifference,
  Average,
  ShiftLeft,
  ShiftRight,
  Compare,  ///< By the relation in `modes.variant`.
  None,
};

/// A scalar instruction's operand selects a part: 0 to 3 are bytes, 4 and 5 halves, 6 the word.
constexpr std::uint16_t first_half_part = 4;
constexpr std::uint16_t whole_part = 6;

/// Values of `modes.variant`: wraps_count is for shifts, and the others are flags for vmad.
constexpr std::uint8_t wraps_count = 1;
constexpr std::uint8_t negates_product = 1;
constexpr std::uint8_t negates_addend = 2;
constexpr std::uint8_t adds_one = 4;

struct VideoForm {
  VideoOperation operation = VideoOperation::Add;
  VideoOperation second = VideoOperation::None;  ///< Combines the result with c.
  Type b_type = Type::U32;
  /// A scalar instruction has a part's number in each of these. For each element, a SIMD
  /// instruction has a bit in `result_part` and a hexadecimal digit in `a_part` and `b_part`.
  std::uint8_t result_part = whole_part;
  std::uint16_t a_part = whole_part;
  std::uint16_t b_part = whole_part;
};

std::uint64_t scalar_video(const Sources& in, const Modes& modes);
/// The sum is shifted right by `modes.count`.
std::uint64_t video_multiply_add(const Sources& in, const Modes& modes);
/// Operates on `modes.count` elements.
std::uint64_t simd_video(const Sources& in, const Modes& modes);

}  // namespace ptxstep::ptx::math
