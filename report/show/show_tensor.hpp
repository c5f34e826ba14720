#pragma once

#include <iosfwd>

#include "replay/views/print.hpp"

namespace ptxstep {

/// Prints a tensor from the contents of its buffer, which lies at `start`. Text and JSON keep every
/// dimension. CSV and MATLAB have a row for each position in all the dimensions but the last.
void print_tensor(std::ostream& out, const Tensor& tensor, DeviceAddress start,
                  const Blob& contents, PrintFormat format, const PrintOptions& options);

}  // namespace ptxstep
