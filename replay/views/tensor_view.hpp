#pragma once

#include <numeric>
#include <vector>

#include "snapshot/model/view.hpp"

namespace ptxstep {

/// The view of a tensor's gathered elements: a matrix with a row for each position in all the
/// dimensions but the last, or a vector if there are fewer than two.
inline View view_of_elements(ElementType type, const std::vector<std::uint64_t>& shape) {
  if (shape.size() < 2) {
    return plain_view(type);
  }
  return {
      .type = type,
      .kind = ViewKind::RowMajor,
      .rows = std::accumulate(shape.begin(), shape.end() - 1, std::uint64_t{1}, std::multiplies()),
      .columns = shape.back(),
      .pitch = shape.back()};
}

}  // namespace ptxstep
