#include "snapshot/model/tensor_layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

std::string bracketed_numbers(const std::vector<std::uint64_t>& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const std::uint64_t number : numbers) {
    texts.push_back(std::to_string(number));
  }
  return "[" + join(texts, ", ") + "]";
}

/// A dimension along which the address changes.
struct Axis {
  std::size_t dimension = 0;
  std::uint64_t length = 0;
  std::uint64_t step = 0;         ///< The stride's magnitude.
  std::uint64_t inner_reach = 0;  ///< How far all the axes with shorter steps reach together.
};

/// The shortest step comes first.
std::vector<Axis> axes_of(const Tensor& tensor) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != 0) {
      axes.push_back({i, tensor.shape[i], static_cast<std::uint64_t>(std::abs(tensor.strides[i]))});
    }
  }
  std::ranges::sort(axes, {}, &Axis::step);
  std::uint64_t reach = 0;
  for (Axis& axis : axes) {
    axis.inner_reach = reach;
    reach += (axis.length - 1) * axis.step;
  }
  return axes;
}

/// Finds the steps along each axis that add up to `distance`. Only axes that overlap, as a sliding
/// window's do, leave a choice. `tries` bounds the search among those.
bool find_steps(std::span<const Axis> axes, std::uint64_t distance, Position& steps, int& tries) {
  if (axes.empty()) {
    return distance == 0;
  }
  const Axis& axis = axes.back();
  const std::uint64_t least = divide_up(distance - std::min(distance, axis.inner_reach), axis.step);
  const std::uint64_t greatest = std::min(distance / axis.step, axis.length - 1);
  for (std::uint64_t count = least; count <= greatest && tries-- > 0; ++count) {
    steps[axis.dimension] = count;
    if (find_steps(axes.first(axes.size() - 1), distance - count * axis.step, steps, tries)) {
      return true;
    }
  }
  return false;
}

void set_tensor_and_index(Finding& finding, const Tensor& tensor, DeviceAddress address) {
  const auto size = static_cast<std::int64_t>(size_of(tensor.type));
  const auto offset = static_cast<std::int64_t>(address - tensor.address);
  finding.tensor = {tensor.name, tensor.type, tensor.shape};
  finding.index = offset / size - (offset % size < 0 ? 1 : 0);
  finding.row.reset();
  finding.column.reset();
}

}  // namespace

std::string describe_shape(ElementType type, const std::vector<std::uint64_t>& shape) {
  return std::string(to_string(type)) + bracketed_numbers(shape);
}

std::string name_position(std::string_view name, const Position& position) {
  return std::string(name) + (position.empty() ? "" : bracketed_numbers(position));
}

Position position_of_number(const std::vector<std::uint64_t>& shape, std::uint64_t number) {
  Position position(shape.size());
  for (std::size_t i = shape.size(); i-- > 0; number /= shape[i]) {
    position[i] = number % shape[i];
  }
  return position;
}

DeviceAddress address_of(const Tensor& tensor, const Position& position) {
  DeviceAddress address = tensor.address;
  for (std::size_t i = 0; i < position.size(); ++i) {
    // A negative stride wraps around, and so moves the address down.
    address.value +=
        position[i] * static_cast<std::uint64_t>(tensor.strides[i]) * size_of(tensor.type);
  }
  return address;
}

std::optional<Position> position_at(const Tensor& tensor, DeviceAddress address) {
  const ByteRange extent = tensor.extent();
  if (address.value < extent.begin || address.value >= extent.end) {
    return std::nullopt;
  }
  const std::vector<Axis> axes = axes_of(tensor);
  Position position(tensor.shape.size());
  int tries = 4096;
  if (!find_steps(axes, (address.value - extent.begin) / size_of(tensor.type), position, tries)) {
    return std::nullopt;
  }
  for (const Axis& axis : axes) {
    if (tensor.strides[axis.dimension] < 0) {
      position[axis.dimension] = axis.length - 1 - position[axis.dimension];
    }
  }
  return position;
}

bool is_contiguous(const Tensor& tensor) {
  std::uint64_t expected = 1;
  for (std::size_t i = tensor.shape.size(); i-- > 0; expected *= tensor.shape[i]) {
    if (tensor.shape[i] > 1 && std::cmp_not_equal(tensor.strides[i], expected)) {
      return false;
    }
  }
  return true;
}

bool is_dense(const Tensor& tensor) {
  return std::ranges::all_of(axes_of(tensor),
                             [](const Axis& axis) { return axis.step <= axis.inner_reach + 1; });
}

bool have_same_layout(const Tensor& a, const Tensor& b) {
  return a.type == b.type && a.shape == b.shape && a.strides == b.strides;
}

Tensor without_broadcast(Tensor tensor) {
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.strides[i] == 0) {
      tensor.shape[i] = std::min<std::uint64_t>(tensor.shape[i], 1);
    }
  }
  return tensor;
}

std::string locate_in_tensor(Finding& finding, const Tensor& tensor, const Position& position) {
  set_tensor_and_index(finding, tensor, address_of(tensor, position));
  finding.tensor->position = position;
  if (position.size() == 2) {
    finding.row = position[0];
    finding.column = position[1];
  }
  return name_position(tensor.name, position);
}

std::string locate_in_tensor(Finding& finding, const Tensor& tensor, DeviceAddress address) {
  if (const std::optional<Position> position = position_at(tensor, address)) {
    return locate_in_tensor(finding, tensor, *position);
  }
  set_tensor_and_index(finding, tensor, address);
  const std::int64_t index = finding.index.value_or(0);
  return tensor.shape.size() == 1 && is_contiguous(tensor)
             ? fmt::format("{}[{}]", tensor.name, index)
             : fmt::format("element {} of {}", index, tensor.name);
}

}  // namespace ptxstep
