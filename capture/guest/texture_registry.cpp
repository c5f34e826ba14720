#include "capture/guest/texture_registry.hpp"

#include <algorithm>

namespace ptxstep {

DeviceAddress TextureRegistry::address_for(const DriverTexture& array, const GpuContext& context) {
  for (const auto& [address, known] : arrays_) {
    if (known.levels == array.levels && memory_.find(address)) {
      return address;
    }
  }
  constexpr std::uint64_t spacing = 2 * mib;
  const DeviceAddress address = next_address_;
  next_address_ = address + align_up(array.texture.size(), spacing) + spacing;
  arrays_[address] = array;
  memory_.add({{.address = address,
                .size = array.texture.size(),
                .source = MemorySource::Array,
                .device = context.device},
               &context});
  return address;
}

void TextureRegistry::add(const Key& key, DriverTexture described) {
  const std::lock_guard lock(mutex_);
  described.texture.handle = key.handle;
  if (!described.levels.empty()) {
    described.texture.address = address_for(described, *key.context);
  }
  objects_[key] = {described.texture};
}

void TextureRegistry::add_unrecordable(const Key& key, std::string what) {
  const std::lock_guard lock(mutex_);
  objects_[key] = {.obstacle = std::move(what)};
}

void TextureRegistry::remove(const Key& key) {
  const std::lock_guard lock(mutex_);
  objects_.erase(key);
}

void TextureRegistry::remove_arrays(std::span<const CUarray> levels) {
  const std::lock_guard lock(mutex_);
  std::erase_if(arrays_, [&](const auto& entry) {
    const bool is_ending = std::ranges::count(levels, entry.second.levels.front()) != 0;
    if (is_ending) {
      memory_.remove(entry.first, 1);
    }
    return is_ending;
  });
}

void TextureRegistry::add_to(LaunchDescription& launch, const GpuContext& context) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, object] : objects_) {
    if (key.context != &context) {
      continue;
    }
    if (!object.obstacle.empty()) {
      launch.missing_textures = object.obstacle;
    } else if (memory_.find(object.texture.address)) {
      launch.textures.push_back(object.texture);
    }
    for (std::size_t at = 0; at + sizeof key.handle <= launch.parameter_bytes.size();
         at += sizeof key.handle) {
      launch.parameter_is_texture |= load<std::uint64_t>(launch.parameter_bytes, at) == key.handle;
    }
  }
}

std::optional<DriverTexture> TextureRegistry::array_holding(DeviceAddress address) const {
  const std::lock_guard lock(mutex_);
  const auto after = arrays_.upper_bound(address);
  if (after == arrays_.begin()) {
    return std::nullopt;
  }
  DriverTexture array = std::prev(after)->second;
  array.texture.address = std::prev(after)->first;
  return address - array.texture.address < array.texture.size() ? std::optional(array)
                                                                : std::nullopt;
}

}  // namespace ptxstep
