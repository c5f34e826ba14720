#pragma once

// Which of its operator's tensors a launch holds, and in which buffers.

#include <optional>
#include <vector>

#include "snapshot/model/launch.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {

inline bool is_margin(const Buffer& buffer) { return buffer.bounds == Bounds::Margin; }

/// Whether the operator is one kernel of the user's or of a compiler's, whose tensors are its
/// arguments. A framework's own operators have a namespace, as "aten::mul" does.
inline bool is_one_kernel(const Operator& step) {
  return step.site.name.find("::") == std::string::npos;
}

/// Whether a framework's operator made the tensor on the way to its results.
inline bool is_temporary(const Operator& step, const Tensor& tensor) {
  return tensor.role == TensorRole::Unstated && !is_one_kernel(step);
}

/// Whether all of the tensor lies in the buffer, a whole number of elements from its start.
bool holds_tensor(const Buffer& buffer, const Tensor& tensor);
/// Empty if the launch does not reach the tensor, or the tensor has no elements.
std::optional<std::size_t> buffer_holding(const Launch& launch, const Tensor& tensor);

/// The tensors that the buffer holds. Those that the operator may write come first, and a tensor
/// that is only another name for an earlier one is left out.
std::vector<const Tensor*> tensors_in(const Launch& launch, const Buffer& buffer);

/// The tensor that an access to the address was most likely meant for: the one that `pointer`
/// points into, or else the nearest. Null if `tensors` is empty.
const Tensor* intended_tensor(const std::vector<const Tensor*>& tensors, DeviceAddress address,
                              std::optional<DeviceAddress> pointer = std::nullopt);

/// If the address is that of an element of a tensor in the buffer, calls locate_in_tensor.
std::optional<std::string> locate_element(Finding& finding, const Launch& launch,
                                          const Buffer& buffer, DeviceAddress address);

}  // namespace ptxstep
