#include "snapshot/model/launch_tensors.hpp"

#include <algorithm>
#include <tuple>

namespace ptxstep {
namespace {

std::uint64_t bytes_away(const ByteRange& extent, DeviceAddress address) {
  if (address.value < extent.begin) {
    return extent.begin - address.value;
  }
  return address.value < extent.end ? 0 : address.value - extent.end + 1;
}

}  // namespace

bool holds_tensor(const Buffer& buffer, const Tensor& tensor) {
  if (is_margin(buffer) || tensor.address - buffer.address >= buffer.size()) {
    return false;
  }
  const ByteRange extent = tensor.extent();
  const std::uint64_t offset = extent.begin - buffer.address.value;
  return !extent.is_empty() && offset % size_of(tensor.type) == 0 &&
         fits_within(offset, extent.size(), buffer.size());
}

std::optional<std::size_t> buffer_holding(const Launch& launch, const Tensor& tensor) {
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    if (holds_tensor(launch.buffers[i], tensor)) {
      return i;
    }
  }
  return std::nullopt;
}

std::vector<const Tensor*> tensors_in(const Launch& launch, const Buffer& buffer) {
  std::vector<const Tensor*> held;
  if (!launch.op) {
    return held;
  }
  for (const bool wants_inputs : {false, true}) {
    for (const Tensor& tensor : launch.op->tensors) {
      const auto is_alias = [&](const Tensor* other) {
        return other->address == tensor.address && have_same_layout(*other, tensor);
      };
      if ((tensor.role == TensorRole::Input) == wants_inputs && holds_tensor(buffer, tensor) &&
          std::ranges::none_of(held, is_alias)) {
        held.push_back(&tensor);
      }
    }
  }
  return held;
}

const Tensor* intended_tensor(const std::vector<const Tensor*>& tensors, DeviceAddress address,
                              std::optional<DeviceAddress> pointer) {
  const auto unlikeliness = [&](const Tensor* tensor) {
    return std::tuple(pointer && *pointer != tensor->address,
                      pointer && !position_at(*tensor, *pointer), !position_at(*tensor, address),
                      bytes_away(tensor->extent(), address));
  };
  return tensors.empty() ? nullptr : *std::ranges::min_element(tensors, {}, unlikeliness);
}

std::optional<std::string> locate_element(Finding& finding, const Launch& launch,
                                          const Buffer& buffer, DeviceAddress address) {
  for (const Tensor* tensor : tensors_in(launch, buffer)) {
    if (const std::optional<Position> position = position_at(*tensor, address)) {
      return locate_in_tensor(finding, *tensor, *position);
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep
