#include "base/texture.hpp"

#include <bit>
#include <utility>

#include "base/text.hpp"

namespace ptxstep {

TextureLevel Texture::level(std::uint32_t index) const {
  const auto shrunk = [&](std::uint32_t extent) { return std::max(extent >> index, 1U); };
  TextureLevel found{.width = shrunk(width), .height = shrunk(height)};
  found.slices = shrunk(depth) * std::max(layers, 1U) * (is_cubemap ? cube_faces : 1);
  found.pitch =
      layout == TextureLayout::Pitched ? pitch : std::uint64_t{found.width} * texel_size();
  if (index != 0) {
    const TextureLevel larger = level(index - 1);
    found.offset = larger.offset + larger.size();
  }
  return found;
}

std::uint64_t Texture::size() const {
  const TextureLevel last = level(level_count() - 1);
  return last.offset + last.size();
}

std::optional<std::string> Texture::problem() const {
  using enum ElementType;
  constexpr std::uint32_t max_extent = 1U << 17U;
  constexpr std::uint32_t max_slices = 1U << 15U;
  const bool is_array = layout == TextureLayout::Array;
  if (!is_among(type, {I8, I16, I32, U8, U16, U32, F16, F32})) {
    return fmt::format("a texel's channels cannot be {}", to_string(type));
  }
  if (channels != 1 && channels != 2 && channels != 4) {
    return "a texel has 1, 2 or 4 channels";
  }
  if (width == 0 || (layout != TextureLayout::Linear && width > max_extent) ||
      height > max_extent || depth > max_slices || layers > max_slices || pitch > UINT32_MAX) {
    return "its size is beyond what a GPU allows";
  }
  if (!is_array && (depth != 0 || layers != 0 || levels != 0 || is_cubemap || is_surface)) {
    return "only an array can have depth, layers, levels or faces, or be a surface";
  }
  if (layout == TextureLayout::Pitched && pitch < std::uint64_t{width} * texel_size()) {
    return "its rows are longer than its pitch";
  }
  if (depth != 0 && (height == 0 || layers != 0 || is_cubemap)) {
    return "with a depth it needs a height, and cannot have layers or faces";
  }
  if (is_cubemap && width != height) {
    return "a cubemap's faces must be square";
  }
  if (std::cmp_greater(levels, std::bit_width(std::max({width, height, depth})))) {
    return "it has more levels than its size allows";
  }
  return std::nullopt;
}

}  // namespace ptxstep
