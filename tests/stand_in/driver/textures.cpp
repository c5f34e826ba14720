// Arrays of floats in up to three dimensions, and the texture and surface objects on them.

#include "tests/stand_in/driver/textures.hpp"

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

struct TexelArray {
  CUDA_ARRAY3D_DESCRIPTOR shape;
  Texture texels;
};
using TexelArrays = Handles<CUarray, TexelArray>;
using TextureObjects = std::map<std::uint64_t, Texture>;

void require_floats(CUarray_format format) {
  if (format != CU_AD_FORMAT_FLOAT) {
    give_up("only textures of floats are modelled");
  }
}

Texture texels_of(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    return the<TexelArrays>().at(resource.res.array.hArray)->texels;
  }
  require(resource.resType == CU_RESOURCE_TYPE_LINEAR, CUDA_ERROR_NOT_SUPPORTED);
  const auto& linear = resource.res.linear;
  require_floats(linear.format);
  Texture texture{.address = {linear.devPtr}, .channels = linear.numChannels};
  texture.width = static_cast<std::uint32_t>(linear.sizeInBytes / texture.texel_size());
  return texture;
}

std::uint64_t add_texture_object(Texture texture) {
  for (texture.handle = 1; the<TextureObjects>().contains(texture.handle);) {
    ++texture.handle;
  }
  the<TextureObjects>()[texture.handle] = texture;
  return texture.handle;
}

}  // namespace

std::vector<Texture> all_textures() {
  std::vector<Texture> textures;
  for (const auto& [handle, texture] : the<TextureObjects>()) {
    textures.push_back(texture);
  }
  return textures;
}

CUDA_MEMCPY3D with_arrays_as_memory(CUDA_MEMCPY3D copy) {
  const auto replace = [](CUmemorytype& type, CUarray array, CUdeviceptr& address,
                          std::size_t& pitch, std::size_t& height) {
    if (type == CU_MEMORYTYPE_ARRAY) {
      const Texture& texels = the<TexelArrays>().at(array)->texels;
      type = CU_MEMORYTYPE_DEVICE;
      address = texels.address.value;
      pitch = texels.level(0).pitch;
      height = texels.level(0).height;
    }
  };
  replace(copy.srcMemoryType, copy.srcArray, copy.srcDevice, copy.srcPitch, copy.srcHeight);
  replace(copy.dstMemoryType, copy.dstArray, copy.dstDevice, copy.dstPitch, copy.dstHeight);
  return copy;
}

DRIVER_FUNCTION(cuArray3DCreate, 2) {
  const CUDA_ARRAY3D_DESCRIPTOR& shape = *call.pAllocateArray;
  require_floats(shape.Format);
  require((shape.Flags & ~CUDA_ARRAY3D_SURFACE_LDST) == 0, CUDA_ERROR_NOT_SUPPORTED);
  Texture texels{.layout = TextureLayout::Array,
                 .channels = shape.NumChannels,
                 .width = static_cast<std::uint32_t>(shape.Width),
                 .height = static_cast<std::uint32_t>(shape.Height),
                 .depth = static_cast<std::uint32_t>(shape.Depth)};
  texels.address = {allocate_on_device(texels.size())};
  *call.pHandle = the<TexelArrays>().add(std::make_shared<TexelArray>(TexelArray{shape, texels}));
}

DRIVER_FUNCTION(cuArray3DGetDescriptor, 2) {
  *call.pArrayDescriptor = the<TexelArrays>().at(call.hArray)->shape;
}

DRIVER_FUNCTION(cuArrayDestroy, 1) {
  the<AddressMap>().remove(the<TexelArrays>().at(call.hArray)->texels.address.value);
  the<TexelArrays>().remove(call.hArray);
}

DRIVER_FUNCTION(cuTexObjectCreate, 4) {
  const CUDA_TEXTURE_DESC& given = *call.pTexDesc;
  Texture texture = texels_of(*call.pResDesc);
  texture.sampler.filter = static_cast<Filter>(given.filterMode);
  texture.sampler.has_normalized_coordinates = (given.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0;
  for (std::size_t axis = 0; axis < texture.sampler.address.size(); ++axis) {
    texture.sampler.address.at(axis) = static_cast<AddressMode>(given.addressMode[axis]);
  }
  *call.pTexObject = add_texture_object(texture);
}

DRIVER_FUNCTION(cuSurfObjectCreate, 2) {
  Texture surface = texels_of(*call.pResDesc);
  surface.is_surface = true;
  *call.pSurfObject = add_texture_object(surface);
}

DRIVER_FUNCTION(cuTexObjectDestroy, 1) {
  require(the<TextureObjects>().erase(call.texObject) != 0);
}
DRIVER_FUNCTION(cuSurfObjectDestroy, 1) {
  require(the<TextureObjects>().erase(call.surfObject) != 0);
}

}  // namespace ptxstep::stand_in
