#pragma once

#include <map>
#include <mutex>

#include "capture/guest/memory_map.hpp"
#include "harness/gpu/gpu_textures.hpp"

namespace ptxstep {

/// The program's texture and surface objects, and the arrays behind them. Safe from any thread.
class TextureRegistry {
 public:
  /// The two kinds of object may have equal handles, and so may two contexts.
  struct Key {
    const GpuContext* context = nullptr;
    std::uint64_t handle = 0;
    bool is_surface = false;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  explicit TextureRegistry(MemoryMap& memory) : memory_(memory) {}

  void add(const Key& key, DriverTexture described);
  /// `what` goes in the gaps of the launches that may use it.
  void add_unrecordable(const Key& key, std::string what);
  void remove(const Key& key);
  /// Forgets the arrays that begin with one of these levels, which are about to be destroyed.
  void remove_arrays(std::span<const CUarray> levels);

  void add_to(LaunchDescription& launch, const GpuContext& context) const;
  /// The array that has been given this address, if any.
  std::optional<DriverTexture> array_holding(DeviceAddress address) const;

 private:
  struct Object {
    Texture texture;
    std::string obstacle;
  };

  DeviceAddress address_for(const DriverTexture& array, const GpuContext& context);

  MemoryMap& memory_;
  mutable std::mutex mutex_;
  std::map<Key, Object> objects_;
  std::map<DeviceAddress, DriverTexture> arrays_;
  /// Linux and the driver use no addresses near this, and a replay can map them.
  DeviceAddress next_address_{0x3000'0000'0000};
};

}  // namespace ptxstep
