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

/// Streams a view's elements into a .npy file. A packed triangle becomes a full matrix, and a
/// sparse matrix becomes (row, column, value) records. A type that NumPy lacks is widened exactly
/// to f32, or with `keep_bits` is written as unsigned integers.
WrittenArray write_array_file(const File& file, const BoundView& bound, bool keep_bits);

/// The same for a tensor, whose gathered elements are `elements`. The file has the tensor's shape.
WrittenArray write_tensor_file(const File& file, const Tensor& tensor, const Blob& elements,
                               bool keep_bits);

}  // namespace ptxstep
