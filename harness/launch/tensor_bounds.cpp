#include "harness/launch/tensor_bounds.hpp"

#include <algorithm>

#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {

ptx::BufferBounds bounds_for_checkers(const Launch& launch, const Buffer& buffer) {
  ptx::BufferBounds bounds{.size = is_margin(buffer) ? 0 : buffer.size()};
  std::vector<const Tensor*> tensors = tensors_in(launch, buffer);
  if (tensors.empty()) {
    return bounds;
  }
  bounds.locate = [&buffer, tensors = std::move(tensors)](
                      Finding& finding, DeviceAddress address,
                      std::optional<DeviceAddress> pointer) -> std::optional<ptx::NamedElement> {
    // An element is called by its own name, unless the access has left the buffer.
    const bool is_inside = address - buffer.address < buffer.size();
    const Tensor* tensor = intended_tensor(tensors, address, pointer);
    if (is_inside && !position_at(*tensor, address)) {
      tensor = intended_tensor(tensors, address);
    }
    // In a whole segment of a pool, the nearest tensor may have nothing to do with the address.
    if (buffer.bounds != Bounds::Block && !position_at(*tensor, address)) {
      return std::nullopt;
    }
    return ptx::NamedElement{locate_in_tensor(finding, *tensor, address), tensor->name,
                             describe_shape(*tensor), tensor->extent()};
  };
  return bounds;
}

std::vector<DeviceAddress> ends_of_views(const Launch& launch) {
  // A framework's operator may make views of its own, which were not recorded.
  if (!launch.op || !is_one_kernel(*launch.op)) {
    return {};
  }
  std::vector<DeviceAddress> ends;
  for (const Buffer& buffer : launch.buffers) {
    const std::vector<const Tensor*> tensors = tensors_in(launch, buffer);
    for (const Tensor* tensor : tensors) {
      const std::uint64_t end = tensor->extent().end;
      const auto goes_on = [&](const Tensor* other) {
        return other->extent().begin < end && end < other->extent().end;
      };
      if (buffer.bounds == Bounds::Block && end < buffer.address.value + buffer.size() &&
          std::ranges::none_of(tensors, goes_on)) {
        ends.push_back({end});
      }
    }
  }
  return ends;
}

void note_unchecked_views(const Launch& launch, Outcome& outcome) {
  const auto holds_a_view = [&](const Buffer& buffer) {
    return buffer.bounds == Bounds::Block &&
           std::ranges::any_of(tensors_in(launch, buffer), [&](const Tensor* tensor) {
             return !is_dense(*tensor) || tensor->extent().size() != buffer.size();
           });
  };
  if (std::ranges::any_of(launch.buffers, holds_a_view)) {
    outcome.caveats.emplace_back(
        "some tensors are views of a larger storage, and not every access that leaves a view but "
        "stays in the storage is caught");
  }
}

void report_stores_past_views(const Launch& launch, Outcome& outcome) {
  if (outcome.footprints.empty()) {
    return;
  }
  const AddressMap addresses(launch.buffers);
  for (Footprint& footprint : std::exchange(outcome.footprints, {})) {
    const std::optional<BufferOffset> place = addresses.resolve(footprint.pointer);
    if (!place || launch.buffers[place->buffer].bounds != Bounds::Block) {
      outcome.footprints.push_back(std::move(footprint));
      continue;
    }
    if (!footprint.crossing) {
      continue;
    }
    Finding finding = footprint.crossing->first;
    const DeviceAddress address =
        std::max(finding.address.value_or(DeviceAddress{}), footprint.crossing->landmark);
    const Tensor& view = *intended_tensor(tensors_in(launch, launch.buffers[place->buffer]),
                                          address, footprint.pointer);
    if (view.address != footprint.pointer) {
      continue;
    }
    finding.address = address;
    const std::string element = locate_in_tensor(finding, view, address);
    finding.message = fmt::format(
        "store to {}, past its end, in the rest of the storage that it is a view of; {} is {}",
        element, view.name, describe_shape(view));
    outcome.findings.push_back(std::move(finding));
  }
}

}  // namespace ptxstep
