#pragma once

// Textures as the driver has them.

#include <map>
#include <span>
#include <vector>

#include "base/range_set.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// A texture with the arrays that hold its levels, if it is in an array.
struct DriverTexture {
  Texture texture;
  std::vector<CUarray> levels;
};

std::vector<CUarray> levels_of_mipmap(CUmipmappedArray mipmap);

/// `sampler` is null for a surface. Throws UnsupportedError with what cannot be described. The
/// handle is left unset, and so is an array's address.
DriverTexture describe_texture(const CUDA_RESOURCE_DESC& resource,
                               const CUDA_TEXTURE_DESC* sampler);

enum class ArrayCopy : std::uint8_t { FromArray, ToArray };

/// Enqueues a copy between `memory` and a range of the texture's texels, as if they were packed.
void copy_texels(const DriverTexture& array, ByteRange range, ArrayCopy direction,
                 CUdeviceptr memory, CUstream stream);

/// A launch's texture and surface objects, made anew from the memory that holds their texels.
class LaunchTextures {
 public:
  /// Puts the new handles in `parameters` where their places are known, and otherwise sees to it
  /// that they equal the old ones. Throws DriverError if that cannot be done.
  LaunchTextures(std::vector<Texture> textures, MutableByteSpan parameters);

  /// Copies what the launch wrote to surfaces back to memory.
  void save_surfaces() const;

 private:
  struct Array {
    DriverTexture texels;
    CUDA_RESOURCE_DESC resource{};
    bool is_written = false;
  };

  CUDA_RESOURCE_DESC resource_for(const Texture& texture);
  Array make_array(const Texture& texture);
  std::uint64_t make_object(const Texture& texture, const CUDA_RESOURCE_DESC& resource);

  std::map<DeviceAddress, Array> arrays_;
  std::vector<Owned<CUarray>> plain_arrays_;
  std::vector<Owned<CUmipmappedArray>> mipmapped_arrays_;
  std::vector<Owned<CUtexObject>> objects_;
};

}  // namespace ptxstep
