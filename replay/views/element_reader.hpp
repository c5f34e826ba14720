#pragma once

#include <cstdint>

#include "replay/views/bound_view.hpp"

namespace ptxstep {

/// Reads a view's elements one at a time, quickly if they are asked for row by row.
/// Each result is valid until the next call.
class ElementReader {
 public:
  explicit ElementReader(const BoundView& view) : view_(view), reader_(view.contents()) {}

  ByteSpan at_index(std::uint64_t index);
  /// For a view that is not sparse. Zero outside a packed triangle.
  ByteSpan at(Coordinates place);

 private:
  ByteSpan read_directly(Coordinates place);
  void load_band(std::uint64_t first_row, std::uint64_t rows);

  const BoundView& view_;
  BlobReader reader_;
  /// Caches some rows of a matrix stored by columns, where reading one row would touch every page.
  Bytes band_;
  std::uint64_t band_first_row_ = 0;
  std::uint64_t band_rows_ = 0;
};

}  // namespace ptxstep
