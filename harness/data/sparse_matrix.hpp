#pragma once

#include <vector>

#include "harness/data/array.hpp"
#include "snapshot/model/view.hpp"

namespace ptxstep {

/// A matrix as a list of its entries. All others are zero.
struct SparseMatrix {
  struct Place {
    std::uint32_t row = 0;
    std::uint32_t column = 0;
  };

  ElementType type = ElementType::F64;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  bool is_symmetric = false;  ///< Also set if skew-symmetric or Hermitian.
  std::vector<Place> places;  ///< Row by row, each once.
  Bytes values;

  /// How many entries its fullest row has.
  std::uint64_t width() const;
};

/// A matrix in the memory that a view describes. Padding is zeros.
struct StoredMatrix {
  Blob values;
  /// The index arrays of a sparse view, in the order of `index_buffers`.
  std::vector<Array> indices;
};

/// A vector view gets the matrix row by row. Throws InputError if the view cannot hold it.
StoredMatrix store_matrix(const SparseMatrix& matrix, const View& view);

}  // namespace ptxstep
