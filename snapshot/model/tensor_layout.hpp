#pragma once

// Where a tensor's elements lie, and what they are called.

#include <optional>
#include <string>
#include <vector>

#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// An index for each dimension.
using Position = std::vector<std::uint64_t>;

/// "input", "output", "in-place" or "unstated".
std::string_view to_string(TensorRole role);

/// "f32[8, 64]".
std::string describe_shape(ElementType type, const std::vector<std::uint64_t>& shape);
inline std::string describe_shape(const Tensor& tensor) {
  return describe_shape(tensor.type, tensor.shape);
}

/// "out[200, 3]". A scalar is called by its name alone.
std::string name_position(std::string_view name, const Position& position);

/// The position of element `number`, counted with the last index changing fastest.
Position position_of_number(const std::vector<std::uint64_t>& shape, std::uint64_t number);
DeviceAddress address_of(const Tensor& tensor, const Position& position);
/// The element that holds the address. Of several that share it, one is chosen.
std::optional<Position> position_at(const Tensor& tensor, DeviceAddress address);

/// Whether the elements lie one after another, with the last index changing fastest.
bool is_contiguous(const Tensor& tensor);
/// Whether every byte of the tensor's extent belongs to an element, in whatever order.
bool is_dense(const Tensor& tensor);
/// Whether the two have the same type, shape and strides, wherever they lie.
bool have_same_layout(const Tensor& a, const Tensor& b);
/// The tensor with each broadcast dimension cut to one index. It has the same values.
Tensor without_broadcast(Tensor tensor);

/// Fills in the finding's tensor and index, and a matrix's row and column. Returns "out[200, 3]",
/// or "element 1000 of out" for an address that no position stands for.
std::string locate_in_tensor(Finding& finding, const Tensor& tensor, DeviceAddress address);
std::string locate_in_tensor(Finding& finding, const Tensor& tensor, const Position& position);

}  // namespace ptxstep
