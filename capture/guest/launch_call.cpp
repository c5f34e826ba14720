#include "capture/guest/launch_call.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

ByteSpan packed_parameters(void** extra) {
  const void* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<std::uintptr_t>(extra[0]);
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      buffer = extra[1];
    } else if (key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) {
      size = *static_cast<const std::size_t*>(extra[1]);
    }
  }
  return {static_cast<const std::byte*>(buffer), buffer ? size : 0};
}

}  // namespace

[[gnu::hot]] void LaunchCall::add_attributes(std::span<const CUlaunchAttribute> attributes) {
  for (const CUlaunchAttribute& attribute : attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      shape.cooperative = attribute.value.cooperative != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      const Dim3 cluster{attribute.value.clusterDim.x, attribute.value.clusterDim.y,
                         attribute.value.clusterDim.z};
      shape.cluster = cluster.volume() == 0 ? std::nullopt : std::optional(cluster);
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      is_programmatic = attribute.value.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
               attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      records_event = true;
    } else if (attribute.id == preferred_cluster_attribute) {
      // This attribute's value has the same layout as clusterDim.
      has_preferred_cluster = attribute.value.clusterDim.x != 0;
    }
  }
}

[[gnu::hot]] void LaunchCall::copy_parameters(std::span<const ParameterPlace> layout,
                                              Bytes& bytes) const {
  const ByteSpan packed = packed_parameters(extra);
  bytes.assign(layout.empty() ? 0 : layout.back().offset + layout.back().size, std::byte{0});
  for (std::size_t i = 0; i < layout.size(); ++i) {
    const auto [offset, size] = layout[i];
    ByteSpan value = packed.subspan(std::min<std::size_t>(offset, packed.size()));
    if (parameters != nullptr && parameters[i] != nullptr) {
      value = {static_cast<const std::byte*>(parameters[i]), size};
    }
    std::copy_n(value.begin(), std::min<std::size_t>(value.size(), size), bytes.begin() + offset);
  }
}

}  // namespace ptxstep
