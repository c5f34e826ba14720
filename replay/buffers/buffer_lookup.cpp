#include "replay/buffers/buffer_lookup.hpp"

#include <algorithm>

#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {

const Tensor* find_named_tensor(const Launch& launch, std::string_view name) {
  if (!launch.op || launch.find_buffer(name) != nullptr) {
    return nullptr;
  }
  const std::vector<Tensor>& tensors = launch.op->tensors;
  auto found = std::ranges::find(tensors, name, &Tensor::name);
  if (found == tensors.end()) {
    found = std::ranges::find(tensors, name, &Tensor::argument);
  }
  return found != tensors.end() && buffer_holding(launch, *found) ? &*found : nullptr;
}

std::vector<std::string> names_of_arrays(const Launch& launch) {
  std::vector<std::string> names;
  for (const Buffer& buffer : launch.buffers) {
    if (!is_margin(buffer)) {
      names.push_back(buffer.name);
    }
    for (const Tensor* tensor : tensors_in(launch, buffer)) {
      names.push_back(tensor->name);
    }
  }
  return names;
}

std::optional<BufferOffset> find_named_buffer(const Launch& launch, std::string_view name) {
  if (const Buffer* buffer = launch.find_buffer(name); buffer != nullptr && !is_margin(*buffer)) {
    return BufferOffset{.buffer = static_cast<std::size_t>(buffer - launch.buffers.data())};
  }
  if (const Tensor* tensor = find_named_tensor(launch, name)) {
    const std::size_t buffer = buffer_holding(launch, *tensor).value_or(0);
    return BufferOffset{buffer, tensor->address - launch.buffers[buffer].address};
  }
  for (const ParameterPointer& pointer : parameter_pointers(launch)) {
    for (std::size_t i = 0; i < launch.parameters.size(); ++i) {
      const Parameter& parameter = launch.parameters[i];
      const bool is_whole =
          parameter.offset == pointer.position && parameter.size == sizeof(DeviceAddress);
      if (is_whole && (name == parameter.name || name == fmt::format("arg{}", i))) {
        return pointer.target;
      }
      for (const Field& field : parameter.fields) {
        if (parameter.offset + field.offset == pointer.position && !name.empty() &&
            name == field.name) {
          return pointer.target;
        }
      }
    }
  }
  return std::nullopt;
}

BufferLookup index_buffer_lookup(const Launch& launch, const Outcome* outcome) {
  return [&launch, outcome](std::string_view name) -> std::optional<Buffer> {
    const auto found = find_named_buffer(launch, name);
    if (!found) {
      return std::nullopt;
    }
    Buffer buffer = launch.buffers[found->buffer];
    const Blob& contents =
        outcome ? outcome->contents_after(launch, found->buffer) : buffer.contents;
    buffer.contents = contents.slice(found->offset, contents.size() - found->offset);
    return buffer;
  };
}

}  // namespace ptxstep
