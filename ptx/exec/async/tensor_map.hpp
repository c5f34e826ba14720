#pragma once

#include <array>
#include <cstdint>

#include "ptx/exec/machine/access.hpp"

// A tensor map's layout is not published. This is what the driver and ptxas make for sm_90.

namespace ptxstep::ptx {

constexpr std::uint32_t tensor_map_bytes = 128;
constexpr std::size_t largest_tensor_rank = 5;

/// One for each dimension, the innermost first.
template <typename T>
using PerDimension = std::array<T, largest_tensor_rank>;

struct TensorMap {
  std::uint64_t address = 0;
  std::uint32_t rank = 0;
  Type element = Type::U8;
  bool flushes = false;  ///< Sums treat subnormal numbers as zero.
  bool rounds_to_tf32 = false;
  bool fills_with_nan = false;
  bool is_im2col = false;
  std::uint32_t interleave_bytes = 0;  ///< The size of a pixel's slice of channels, if interleaved.
  std::uint32_t swizzle_bits = 0;      ///< How many bits of a shared address are changed.
  PerDimension<std::int64_t> sizes{};
  PerDimension<std::uint64_t> pitches{};  ///< In bytes.
  PerDimension<std::int64_t> steps{};
  PerDimension<std::int64_t> box{};  ///< For im2col, only the first entry is used.

  /// For im2col: the number of pixels to copy, and the offsets of the bounding box's corners from
  /// the two ends of the tensor.
  std::uint32_t pixels = 0;
  PerDimension<std::int64_t> lower_corner{};
  PerDimension<std::int64_t> upper_corner{};
};

/// Sets `problem`, such as "an unknown element type or rank", if the bytes are no map that is
/// known.
TensorMap decode_tensor_map(const std::byte* bytes, std::string& problem);

/// Loads the map at a generic address. Refuses one that holds anything not understood.
TensorMap read_tensor_map(const Site& site, std::uint64_t address);

/// The fields that tensormap.replace can change. From BoxSize on, each dimension has its own.
enum class TensorField : std::uint8_t {
  Address,
  Rank,
  Element,
  Interleave,
  Swizzle,
  Fill,
  BoxSize,
  Size,
  Pitch,
  Step,
};

void replace_tensor_field(const Site& site, Space space, std::uint64_t address, TensorField field,
                          std::uint32_t dimension, std::uint64_t value);

}  // namespace ptxstep::ptx
