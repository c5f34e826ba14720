#include "replay/buffers/buffer_lookup.hpp"

namespace ptxstep {

std::optional<BufferOffset> find_named_buffer(const Launch& launch, std::string_view name) {
  if (const Buffer* buffer = launch.find_buffer(name)) {
    return BufferOffset{.buffer = static_cast<std::size_t>(buffer - launch.buffers.data())};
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
