#pragma once

#include <optional>

#include "snapshot/model/outcome.hpp"

namespace ptxstep {

struct WrittenNan {
  Finding finding;            ///< Its message says how the element type was decided.
  bool is_inherited = false;  ///< Memory that the launch may have read held a NaN already.
  ByteRange element;          ///< The addresses of the first NaN.
};

std::optional<WrittenNan> find_written_nan(const Launch& launch, const Outcome& outcome);

}  // namespace ptxstep
