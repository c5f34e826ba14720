#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/element_type.hpp"
#include "base/enum_names.hpp"
#include "base/geometry.hpp"

namespace ptxstep {

enum class TextureLayout : std::uint8_t {
  Linear,   ///< One row of ordinary memory.
  Pitched,  ///< Rows of ordinary memory.
  Array,    ///< A GPU keeps it in a layout of its own. Here it is packed, level after level.
};
enum class AddressMode : std::uint8_t { Wrap, Clamp, Mirror, Border };
enum class Filter : std::uint8_t { Point, Linear };

constexpr EnumNames<TextureLayout, 3> texture_layout_names{{"linear", "pitched", "array"}};
constexpr EnumNames<AddressMode, 4> address_mode_names{{"wrap", "clamp", "mirror", "border"}};
constexpr EnumNames<Filter, 2> filter_names{{"point", "linear"}};

/// How coordinates become a value.
struct Sampler {
  std::array<AddressMode, 3> address{AddressMode::Clamp, AddressMode::Clamp, AddressMode::Clamp};
  Filter filter = Filter::Point;
  Filter level_filter = Filter::Point;
  bool has_normalized_coordinates = false;
  bool normalizes_integers = false;  ///< Texels of 8 or 16 bits are read as fractions.
  std::array<float, 4> border{};
  float level_bias = 0;
  float min_level = 0;
  float max_level = 0;
};

/// One level of a mipmap, or the whole of any other texture.
struct TextureLevel {
  std::uint64_t offset = 0;  ///< From the texture's address.
  std::uint32_t width = 1;
  std::uint32_t height = 1;
  std::uint32_t slices = 1;  ///< Its depth, or its layers and faces.
  std::uint64_t pitch = 0;

  std::uint64_t size() const { return pitch * height * slices; }
};

/// A texture or surface object.
struct Texture {
  static constexpr std::uint32_t cube_faces = 6;

  std::uint64_t handle = 0;
  bool is_surface = false;
  TextureLayout layout = TextureLayout::Linear;
  DeviceAddress address;
  ElementType type = ElementType::F32;  ///< Of each channel.
  std::uint32_t channels = 1;
  // Zero stands for a dimension or a feature that it does not have.
  std::uint32_t width = 1;
  std::uint32_t height = 0;
  std::uint32_t depth = 0;
  std::uint32_t layers = 0;
  std::uint32_t levels = 0;
  bool is_cubemap = false;
  std::uint64_t pitch = 0;  ///< Only for the pitched layout.
  Sampler sampler;
  /// Where the handle lies in the launch's parameters, if that is known.
  std::optional<std::uint32_t> parameter_offset;

  std::uint32_t texel_size() const { return channels * static_cast<std::uint32_t>(size_of(type)); }
  std::uint32_t level_count() const { return std::max(levels, 1U); }
  TextureLevel level(std::uint32_t index) const;
  std::uint64_t size() const;
  /// Why no GPU could make this texture, or nothing.
  std::optional<std::string> problem() const;
};

}  // namespace ptxstep
