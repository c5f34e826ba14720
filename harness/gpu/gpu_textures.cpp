#include "harness/gpu/gpu_textures.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

struct ChannelFormat {
  CUarray_format format;
  ElementType type;
};

constexpr auto channel_formats = std::to_array<ChannelFormat>({
    {CU_AD_FORMAT_UNSIGNED_INT8, ElementType::U8},
    {CU_AD_FORMAT_UNSIGNED_INT16, ElementType::U16},
    {CU_AD_FORMAT_UNSIGNED_INT32, ElementType::U32},
    {CU_AD_FORMAT_SIGNED_INT8, ElementType::I8},
    {CU_AD_FORMAT_SIGNED_INT16, ElementType::I16},
    {CU_AD_FORMAT_SIGNED_INT32, ElementType::I32},
    {CU_AD_FORMAT_HALF, ElementType::F16},
    {CU_AD_FORMAT_FLOAT, ElementType::F32},
});

static_assert(static_cast<int>(AddressMode::Mirror) == CU_TR_ADDRESS_MODE_MIRROR &&
              static_cast<int>(AddressMode::Border) == CU_TR_ADDRESS_MODE_BORDER &&
              static_cast<int>(Filter::Linear) == CU_TR_FILTER_MODE_LINEAR);

void set_texel_format(Texture& texture, CUarray_format format, unsigned channels) {
  const auto* row = std::ranges::find(channel_formats, format, &ChannelFormat::format);
  if (row == channel_formats.end()) {
    throw UnsupportedError("a texture in a packed or compressed format");
  }
  texture.type = row->type;
  texture.channels = channels;
}

CUarray_format driver_format_of(const Texture& texture) {
  return std::ranges::find(channel_formats, texture.type, &ChannelFormat::type)->format;
}

void describe_array(CUarray first_level, Texture& texture) {
  CUDA_ARRAY3D_DESCRIPTOR array{};
  driver().cuArray3DGetDescriptor(&array, first_level);
  if ((array.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) {
    throw UnsupportedError("a texture in a sparse or mapped array");
  }
  set_texel_format(texture, array.Format, array.NumChannels);
  texture.layout = TextureLayout::Array;
  texture.width = array.Width;
  texture.height = array.Height;
  texture.is_cubemap = (array.Flags & CUDA_ARRAY3D_CUBEMAP) != 0;
  if ((array.Flags & CUDA_ARRAY3D_LAYERED) != 0) {
    texture.layers = array.Depth / (texture.is_cubemap ? Texture::cube_faces : 1);
  } else if (!texture.is_cubemap) {
    texture.depth = array.Depth;
  }
}

Sampler sampler_described_by(const CUDA_TEXTURE_DESC& given) {
  if ((given.flags & (CU_TRSF_SRGB | CU_TRSF_SEAMLESS_CUBEMAP)) != 0 || given.maxAnisotropy > 1) {
    throw UnsupportedError("a texture with sRGB colours, or seamless or anisotropic filtering");
  }
  Sampler sampler{.filter = static_cast<Filter>(given.filterMode),
                  .level_filter = static_cast<Filter>(given.mipmapFilterMode),
                  .has_normalized_coordinates = (given.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0,
                  .normalizes_integers = (given.flags & CU_TRSF_READ_AS_INTEGER) == 0,
                  .border = std::to_array(given.borderColor),
                  .level_bias = given.mipmapLevelBias,
                  .min_level = given.minMipmapLevelClamp,
                  .max_level = given.maxMipmapLevelClamp};
  std::ranges::transform(given.addressMode, sampler.address.begin(),
                         [](CUaddress_mode mode) { return static_cast<AddressMode>(mode); });
  return sampler;
}

CUDA_TEXTURE_DESC driver_sampler_of(const Sampler& sampler) {
  CUDA_TEXTURE_DESC given{
      .filterMode = static_cast<CUfilter_mode>(sampler.filter),
      .flags = (sampler.has_normalized_coordinates ? CU_TRSF_NORMALIZED_COORDINATES : 0U) |
               (sampler.normalizes_integers ? 0U : CU_TRSF_READ_AS_INTEGER),
      .mipmapFilterMode = static_cast<CUfilter_mode>(sampler.level_filter),
      .mipmapLevelBias = sampler.level_bias,
      .minMipmapLevelClamp = sampler.min_level,
      .maxMipmapLevelClamp = sampler.max_level};
  std::ranges::transform(sampler.address, given.addressMode,
                         [](AddressMode mode) { return static_cast<CUaddress_mode>(mode); });
  std::ranges::copy(sampler.border, given.borderColor);
  return given;
}

/// Copies part of a row, or as many whole rows of one slice as fit. Returns how many bytes.
std::uint64_t copy_rows_of_level(CUarray array, const TextureLevel& level, ByteRange range,
                                 ArrayCopy direction, CUdeviceptr memory, CUstream stream) {
  const std::uint64_t x = range.begin % level.pitch;
  const std::uint64_t y = range.begin / level.pitch % level.height;
  const std::uint64_t z = range.begin / level.pitch / level.height;
  const std::uint64_t width = std::min(level.pitch - x, range.end - range.begin);
  const std::uint64_t rows =
      width == level.pitch ? std::min(level.height - y, (range.end - range.begin) / width) : 1;
  CUDA_MEMCPY3D copy{.WidthInBytes = width, .Height = rows, .Depth = 1};
  if (direction == ArrayCopy::FromArray) {
    std::tie(copy.srcMemoryType, copy.srcArray, copy.srcXInBytes, copy.srcY, copy.srcZ) =
        std::tuple(CU_MEMORYTYPE_ARRAY, array, x, y, z);
    std::tie(copy.dstMemoryType, copy.dstDevice, copy.dstPitch, copy.dstHeight) =
        std::tuple(CU_MEMORYTYPE_UNIFIED, memory, width, rows);
  } else {
    std::tie(copy.dstMemoryType, copy.dstArray, copy.dstXInBytes, copy.dstY, copy.dstZ) =
        std::tuple(CU_MEMORYTYPE_ARRAY, array, x, y, z);
    std::tie(copy.srcMemoryType, copy.srcDevice, copy.srcPitch, copy.srcHeight) =
        std::tuple(CU_MEMORYTYPE_UNIFIED, memory, width, rows);
  }
  driver().cuMemcpy3DAsync(&copy, stream);
  return width * rows;
}

}  // namespace

/// The driver tells how many levels there are only by refusing the next.
std::vector<CUarray> levels_of_mipmap(CUmipmappedArray mipmap) {
  std::vector<CUarray> levels;
  CUarray level = nullptr;
  while (driver().cuMipmappedArrayGetLevel.attempt(&level, mipmap, levels.size()) == CUDA_SUCCESS) {
    levels.push_back(level);
  }
  return levels;
}

DriverTexture describe_texture(const CUDA_RESOURCE_DESC& resource,
                               const CUDA_TEXTURE_DESC* sampler) {
  DriverTexture described{{.is_surface = sampler == nullptr}};
  Texture& texture = described.texture;
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& linear = resource.res.linear;
    set_texel_format(texture, linear.format, linear.numChannels);
    texture.address = {linear.devPtr};
    texture.width = linear.sizeInBytes / texture.texel_size();
  } else if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) {
    const auto& pitched = resource.res.pitch2D;
    set_texel_format(texture, pitched.format, pitched.numChannels);
    texture.layout = TextureLayout::Pitched;
    texture.address = {pitched.devPtr};
    texture.width = pitched.width;
    texture.height = pitched.height;
    texture.pitch = pitched.pitchInBytes;
  } else if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    described.levels = {resource.res.array.hArray};
  } else {
    described.levels = levels_of_mipmap(resource.res.mipmap.hMipmappedArray);
    texture.levels = described.levels.size();
  }
  if (!described.levels.empty()) {
    describe_array(described.levels.front(), texture);
  }
  if (sampler != nullptr) {
    texture.sampler = sampler_described_by(*sampler);
  }
  if (const auto problem = texture.problem()) {
    throw UnsupportedError("a texture that is not understood ({})", *problem);
  }
  return described;
}

void copy_texels(const DriverTexture& array, ByteRange range, ArrayCopy direction,
                 CUdeviceptr memory, CUstream stream) {
  std::uint64_t at = range.begin;
  for (std::uint32_t index = 0; index < array.levels.size(); ++index) {
    const TextureLevel level = array.texture.level(index);
    const std::uint64_t end = std::min(range.end, level.offset + level.size());
    while (at < end) {
      at += copy_rows_of_level(array.levels[index], level, {at - level.offset, end - level.offset},
                               direction, memory + (at - range.begin), stream);
    }
  }
}

LaunchTextures::LaunchTextures(std::vector<Texture> textures, MutableByteSpan parameters) {
  std::ranges::sort(textures, {}, &Texture::handle);
  for (const Texture& texture : textures) {
    // An array that a surface can be made on has lower limits to its size.
    if (texture.is_surface && !arrays_.contains(texture.address)) {
      arrays_.emplace(texture.address, make_array(texture));
    }
  }
  for (const Texture& texture : textures) {
    const CUDA_RESOURCE_DESC resource = resource_for(texture);
    std::uint64_t handle = make_object(texture, resource);
    if (texture.parameter_offset &&
        fits_within(*texture.parameter_offset, sizeof handle, parameters.size())) {
      store(parameters, *texture.parameter_offset, handle);
      continue;
    }
    // Handles are small numbers that the driver gives out in order, so use up those before it.
    constexpr std::size_t max_objects = 1 << 16;
    while (handle != texture.handle && objects_.size() < max_objects) {
      handle = make_object(texture, resource);
    }
    if (handle != texture.handle) {
      throw DriverError(fmt::format("making a texture with the handle {}", texture.handle),
                        CUDA_ERROR_NOT_SUPPORTED);
    }
  }
}

LaunchTextures::Array LaunchTextures::make_array(const Texture& texture) {
  const bool has_slices = texture.depth != 0 || texture.layers != 0 || texture.is_cubemap;
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      .Width = texture.width,
      .Height = texture.height,
      .Depth = has_slices ? texture.level(0).slices : 0,
      .Format = driver_format_of(texture),
      .NumChannels = texture.channels,
      .Flags = (texture.is_surface ? CUDA_ARRAY3D_SURFACE_LDST : 0U) |
               (texture.layers != 0 ? CUDA_ARRAY3D_LAYERED : 0U) |
               (texture.is_cubemap ? CUDA_ARRAY3D_CUBEMAP : 0U)};
  Array array{{texture}};
  if (texture.levels == 0) {
    array.resource.resType = CU_RESOURCE_TYPE_ARRAY;
    CUarray& made = array.resource.res.array.hArray;
    driver().cuArray3DCreate(&made, &shape);
    plain_arrays_.emplace_back(made, driver().cuArrayDestroy);
    array.texels.levels = {made};
  } else {
    array.resource.resType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
    CUmipmappedArray& made = array.resource.res.mipmap.hMipmappedArray;
    driver().cuMipmappedArrayCreate(&made, &shape, texture.levels);
    mipmapped_arrays_.emplace_back(made, driver().cuMipmappedArrayDestroy);
    array.texels.levels = levels_of_mipmap(made);
  }
  copy_texels(array.texels, {0, texture.size()}, ArrayCopy::ToArray, texture.address.value,
              nullptr);
  return array;
}

CUDA_RESOURCE_DESC LaunchTextures::resource_for(const Texture& texture) {
  CUDA_RESOURCE_DESC resource{};
  if (texture.layout == TextureLayout::Linear) {
    resource.resType = CU_RESOURCE_TYPE_LINEAR;
    resource.res.linear = {texture.address.value, driver_format_of(texture), texture.channels,
                           texture.size()};
    return resource;
  }
  if (texture.layout == TextureLayout::Pitched) {
    resource.resType = CU_RESOURCE_TYPE_PITCH2D;
    resource.res.pitch2D = {texture.address.value, driver_format_of(texture),
                            texture.channels,      texture.width,
                            texture.height,        texture.pitch};
    return resource;
  }
  if (!arrays_.contains(texture.address)) {
    arrays_.emplace(texture.address, make_array(texture));
  }
  Array& array = arrays_.at(texture.address);
  array.is_written = array.is_written || texture.is_surface;
  return array.resource;
}

std::uint64_t LaunchTextures::make_object(const Texture& texture,
                                          const CUDA_RESOURCE_DESC& resource) {
  CUtexObject object = 0;
  if (texture.is_surface) {
    driver().cuSurfObjectCreate(&object, &resource);
    return objects_.emplace_back(object, driver().cuSurfObjectDestroy).get();
  }
  const CUDA_TEXTURE_DESC sampler = driver_sampler_of(texture.sampler);
  driver().cuTexObjectCreate(&object, &resource, &sampler, nullptr);
  return objects_.emplace_back(object, driver().cuTexObjectDestroy).get();
}

void LaunchTextures::save_surfaces() const {
  for (const auto& [address, array] : arrays_) {
    if (array.is_written) {
      copy_texels(array.texels, {0, array.texels.texture.size()}, ArrayCopy::FromArray,
                  address.value, nullptr);
      driver().cuCtxSynchronize();
    }
  }
}

}  // namespace ptxstep
