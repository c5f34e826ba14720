#pragma once

#include <cstdint>
#include <vector>

#include "base/blob.hpp"
#include "base/element_type.hpp"

namespace ptxstep {

constexpr std::uint64_t most_array_bytes = 256 * gib;

/// Elements read from a file, in row-major order.
struct Array {
  ElementType type = ElementType::U8;
  std::vector<std::uint64_t> shape;  ///< Empty for a single number.
  Blob contents;
};

}  // namespace ptxstep
