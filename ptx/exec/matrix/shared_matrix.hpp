#pragma once

#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/matrix/product.hpp"

namespace ptxstep::ptx::matrix {

/// Some lines of wgmma's A or B, which a descriptor places in shared memory.
struct SharedMatrix {
  Element element = Element::F16;
  unsigned first_line = 0;
  unsigned lines = 0;
  unsigned length = 0;
  bool is_transposed = false;  ///< Neighbours in memory belong to different lines.
};

Cells read_shared_matrix(const Site& site, std::uint64_t descriptor, const SharedMatrix& matrix);

}  // namespace ptxstep::ptx::matrix
