#include "snapshot/model/operator.hpp"

#include <numeric>

namespace ptxstep {

std::uint64_t Tensor::element_count() const {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

ByteRange Tensor::extent() const {
  if (element_count() == 0) {
    return {};
  }
  ByteRange range{address.value, address.value + size_of(type)};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    // A negative reach wraps around, and so moves the start down.
    const std::uint64_t reach =
        (shape[i] - 1) * static_cast<std::uint64_t>(strides[i]) * size_of(type);
    (strides[i] < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace ptxstep
