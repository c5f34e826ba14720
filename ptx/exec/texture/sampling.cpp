#include "ptx/exec/texture/sampling.hpp"

#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/math/special_functions.hpp"

namespace ptxstep::ptx {
namespace {

/// Turns NaNs and subnormals into zero, and keeps the rest where integers can hold it.
double tamed_coordinate(double value) {
  constexpr double limit = 0x1p30;
  return std::isnan(value) || std::abs(value) < FLT_MIN ? 0 : std::clamp(value, -limit, limit);
}

/// The bits of fraction that a normalized coordinate keeps.
int coordinate_bits_for(const Texture& texture, std::size_t axis) {
  const std::uint32_t size =
      axis == 2 ? texture.depth : std::max({texture.width, texture.height, texture.depth});
  return 21 + (size > 8192 ? 1 : 0) + (size > (texture.levels != 0 ? 16384U : 65536U) ? 1 : 0);
}

enum class Tie : std::uint8_t { ToFirst, ToNext };

/// Shares a weight between two neighbours, of which the next gets `fraction` 256ths.
std::array<std::uint32_t, 2> share_weight(std::uint32_t weight, std::uint32_t fraction, Tie tie) {
  const std::uint32_t half = whole_weight / 2 - (tie == Tie::ToNext ? 0 : 1);
  const std::uint32_t next = (weight * fraction + half) / whole_weight;
  return {weight - next, next};
}

}  // namespace

const Texture& texture_with_handle(const Site& site, std::uint64_t handle, bool is_surface) {
  for (const Texture& texture : site.warp.block->launch->textures) {
    if (texture.handle == handle && texture.is_surface == is_surface) {
      return texture;
    }
  }
  raise_fault(site, FindingKind::OutOfBounds,
              fmt::format("{:#x} is not the handle of any {} object that the launch has", handle,
                          is_surface ? "surface" : "texture"));
}

std::array<std::uint32_t, 3> TextureReader::extents_of(const TextureLevel& level) const {
  return {level.width, level.height, texture_.depth != 0 ? level.slices : 1};
}

AddressMode TextureReader::address_mode(std::size_t axis) const {
  const AddressMode mode = texture_.sampler.address.at(axis);
  const bool can_repeat = texture_.sampler.has_normalized_coordinates || texture_.is_cubemap;
  return can_repeat || mode == AddressMode::Border ? mode : AddressMode::Clamp;
}

Texel TextureReader::read(const TextureLevel& level, const Position& position) {
  const std::uint64_t layer = std::min(layer_, std::max(texture_.layers, 1U) - 1);
  const auto [x, y, z] = std::bit_cast<std::array<std::uint64_t, 3>>(position);
  const std::uint64_t slice =
      z + (texture_.is_cubemap ? layer * Texture::cube_faces + face_ : layer);
  const std::uint64_t offset =
      level.offset + (slice * level.height + y) * level.pitch + x * texture_.texel_size();
  const std::byte* at = locate(site_, {AccessKind::Load, Space::Global, texture_.texel_size()},
                               texture_.address.value + offset);
  const std::size_t channel_size = size_of(texture_.type);
  Texel texel{};
  for (std::size_t i = 0; i < texture_.channels; ++i) {
    std::memcpy(&texel.at(i), at + i * channel_size, channel_size);
  }
  return texel;
}

Texel TextureReader::fetch(const std::array<std::int32_t, 3>& position) {
  const TextureLevel level = texture_.level(0);
  const auto extents = extents_of(level);
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    if (position[axis] < 0 || std::cmp_greater_equal(position[axis], extents[axis])) {
      return {};
    }
  }
  return widen_texel(texture_, read(level, {position[0], position[1], position[2]}));
}

/// Nothing stands for the border.
std::optional<std::int64_t> TextureReader::wrapped(std::int64_t index, std::uint32_t extent,
                                                   std::size_t axis) const {
  const std::int64_t size = extent;
  const AddressMode mode = address_mode(axis);
  if (mode == AddressMode::Border) {
    return index >= 0 && index < size ? std::optional(index) : std::nullopt;
  }
  if (mode == AddressMode::Clamp) {
    return std::clamp<std::int64_t>(index, 0, size - 1);
  }
  const std::int64_t period = mode == AddressMode::Wrap ? size : 2 * size;
  const std::int64_t within = (index % period + period) % period;
  return within < size ? within : period - 1 - within;
}

Texel TextureReader::read_wrapped(const TextureLevel& level, Position position) {
  const auto extents = extents_of(level);
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    const std::optional<std::int64_t> index = wrapped(position[axis], extents[axis], axis);
    if (!index) {
      return border_texel(texture_);
    }
    position[axis] = *index;
  }
  return read(level, position);
}

TextureReader::Straddle TextureReader::straddle(const Coordinates& point, const TextureLevel& level,
                                                std::size_t axis, Filter filter) const {
  double texels = tamed_coordinate(point.at(axis));
  if (texture_.sampler.has_normalized_coordinates || texture_.is_cubemap) {
    const int bits = coordinate_bits_for(texture_, axis);
    texels = std::ldexp(std::floor(std::ldexp(texels, bits)), -bits) * extents_of(level).at(axis);
  }
  if (filter == Filter::Point) {
    return {static_cast<std::int64_t>(std::floor(texels))};
  }
  const std::int64_t fixed =
      static_cast<std::int64_t>(std::floor(texels * whole_weight + 0.5)) - whole_weight / 2;
  return {fixed >> 8, static_cast<std::uint32_t>(fixed) % whole_weight};
}

/// A texture of one dimension is a plane of one row, which is read at y = 0 unless it has layers.
std::array<TextureReader::Straddle, 3> TextureReader::straddles(const Coordinates& point,
                                                                const TextureLevel& level) const {
  const auto extents = extents_of(level);
  const Filter filter = gives_floats(texture_) ? texture_.sampler.filter : Filter::Point;
  std::array<Straddle, 3> axes{};
  const bool has_rows = texture_.height != 0 || texture_.layers == 0;
  const std::size_t rank = 1 + (has_rows ? 1 : 0) + (texture_.depth != 0 ? 1 : 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    axes[axis] = straddle(point, level, axis, filter);
    const std::int64_t last = extents[axis] - 1;
    if (address_mode(axis) == AddressMode::Clamp &&
        (axes[axis].first < 0 || axes[axis].first >= last)) {
      axes[axis].weight = 0;
    }
  }
  return axes;
}

TextureReader::Coordinates TextureReader::on_face(const TexturePoint& point) {
  if (!texture_.is_cubemap) {
    return {point[0], point[1], point[2]};
  }
  const auto [x, y, z] = point;
  const auto project = [&](std::uint32_t positive_face, float major, float s, float t) {
    face_ = positive_face + (major < 0 ? 1 : 0);
    const float scale = unit::reciprocal(std::abs(major));
    return Coordinates{(tamed_coordinate(s * scale) + 1) / 2, (tamed_coordinate(t * scale) + 1) / 2,
                       0};
  };
  if (std::abs(x) > std::abs(y) && std::abs(x) > std::abs(z)) {
    return project(0, x, x < 0 ? z : -z, -y);
  }
  return std::abs(y) > std::abs(z) ? project(2, y, x, y < 0 ? -z : z)
                                   : project(4, z, z < 0 ? -x : x, -y);
}

/// The level's weight is shared out along z, then x, and then y, and each share is rounded.
void TextureReader::add_level(TexelFilter& filter, const Coordinates& point, std::uint32_t index,
                              std::uint32_t weight) {
  const TextureLevel level = texture_.level(index);
  const auto [x, y, z] = straddles(point, level);
  const auto slices = share_weight(weight, z.weight, Tie::ToFirst);
  for (const int slice : {0, 1}) {
    if (slices.at(slice) == 0) {
      continue;
    }
    std::array<WeightedTexel, 4> quad;
    std::size_t count = 0;
    const auto columns = share_weight(slices.at(slice), x.weight, Tie::ToNext);
    for (int column = 0; column < (x.weight != 0 ? 2 : 1); ++column) {
      const auto rows =
          share_weight(columns.at(column), y.weight, column == 0 ? Tie::ToFirst : Tie::ToNext);
      for (int row = 0; row < (y.weight != 0 ? 2 : 1); ++row) {
        quad.at(count++) = {read_wrapped(level, {x.first + column, y.first + row, z.first + slice}),
                            rows.at(row)};
      }
    }
    filter.add_quad(std::span(quad).first(count));
  }
  filter.end_level();
}

std::uint32_t TextureReader::level_in_256ths(std::optional<float> level) const {
  const auto fixed = [](float value) { return std::trunc(tamed_coordinate(value) * whole_weight); };
  const Sampler& sampler = texture_.sampler;
  const double asked = level ? fixed(*level) + fixed(sampler.level_bias) : 0;
  const double allowed =
      std::min(std::max(asked, fixed(sampler.min_level)), fixed(sampler.max_level));
  return static_cast<std::uint32_t>(
      std::clamp<double>(allowed, 0, (texture_.level_count() - 1) * whole_weight));
}

Texel TextureReader::sample(const TexturePoint& given, std::optional<float> level) {
  const Coordinates point = on_face(given);
  const bool blends_levels = gives_floats(texture_) && texture_.levels != 0 &&
                             texture_.sampler.level_filter == Filter::Linear;
  const std::uint32_t fixed = level_in_256ths(level);
  const std::uint32_t index = (fixed + (blends_levels ? 0 : whole_weight / 2)) / whole_weight;
  has_blended_ =
      blends_levels || (gives_floats(texture_) && texture_.sampler.filter == Filter::Linear);
  if (!has_blended_) {
    const TextureLevel nearest = texture_.level(index);
    const auto [x, y, z] = straddles(point, nearest);
    return widen_texel(texture_, read_wrapped(nearest, {x.first, y.first, z.first}));
  }
  const std::uint32_t next_weight = blends_levels ? fixed % whole_weight : 0;
  TexelFilter filter(texture_);
  add_level(filter, point, index, whole_weight - next_weight);
  if (next_weight != 0) {
    add_level(filter, point, index + 1, next_weight);
  }
  return filter.result();
}

Texel TextureReader::gather(const TexturePoint& given, unsigned channel) {
  const Coordinates point = on_face(given);
  const TextureLevel level = texture_.level(0);
  const std::int64_t x = straddle(point, level, 0, Filter::Linear).first;
  const std::int64_t y = straddle(point, level, 1, Filter::Linear).first;
  const auto at = [&](std::int64_t column, std::int64_t row) {
    return widen_texel(texture_, read_wrapped(level, {column, row, 0})).at(channel);
  };
  return {at(x, y + 1), at(x + 1, y + 1), at(x + 1, y), at(x, y)};
}

}  // namespace ptxstep::ptx
