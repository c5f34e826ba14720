#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "replay/views/bound_view.hpp"

namespace ptxstep {

struct WrittenArray {
  ElementType type = ElementType::U8;
  std::vector<std::uint64_t> shape;
};

/// Streams what a view shows into a .npy file. A packed triangle becomes a whole matrix, and a
/// sparse one records of row, column and value. A type that NumPy lacks is widened to f32, which is
/// exact, or with `keep_bits` written as unsigned integers.
WrittenArray write_array_file(const File& file, const BoundView& bound, bool keep_bits);

}  // namespace ptxstep
