#include "ptx/exec/texture/sampling.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "base/small_float.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {
namespace {

/// Weights have eight fractional bits.
constexpr std::uint32_t whole_weight = 256;

std::uint32_t texel_bits_of(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

std::uint32_t decode_channel(const std::byte* at, ElementType type, bool normalizes) {
  const std::size_t size = size_of(type);
  std::uint32_t bits = 0;
  std::memcpy(&bits, at, size);
  if (size == sizeof bits) {
    return bits;
  }
  if (type == ElementType::F16) {
    return texel_bits_of(decode_float(bits, f16_format));
  }
  const std::uint32_t sign = 1U << (8 * size - 1);
  if (class_of(type) == ElementClass::Unsigned) {
    return normalizes ? texel_bits_of(bits / (2.0 * sign - 1)) : bits;
  }
  const auto value = static_cast<std::int32_t>((bits ^ sign) - sign);
  return normalizes ? texel_bits_of(std::max(value / (sign - 1.0), -1.0))
                    : static_cast<std::uint32_t>(value);
}

/// Turns NaN into zero, and keeps the rest where integers can hold it.
double tamed_coordinate(double value) {
  constexpr double limit = 0x1p40;
  return std::isnan(value) ? 0 : std::clamp(value, -limit, limit);
}

/// Adds up weighted texels with one rounding at the end.
class TexelBlend {
 public:
  void add(const Texel& texel, double weight) {
    for (std::size_t i = 0; i < texel.size(); ++i) {
      sums_[i] += weight * std::bit_cast<float>(texel[i]);
    }
  }
  Texel result() const {
    Texel texel{};
    std::ranges::transform(sums_, texel.begin(), texel_bits_of);
    return texel;
  }

 private:
  std::array<double, 4> sums_{};
};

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

unsigned TextureReader::rank() const {
  return 1 + (texture_.height != 0 ? 1 : 0) + (texture_.depth != 0 ? 1 : 0);
}

std::array<std::uint32_t, 3> TextureReader::extents_of(const TextureLevel& level) const {
  return {level.width, level.height, texture_.depth != 0 ? level.slices : 1};
}

bool TextureReader::gives_floats() const {
  return !is_integer(texture_.type) ||
         (texture_.sampler.normalizes_integers && size_of(texture_.type) < 4);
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
  Texel texel{0, 0, 0, gives_floats() ? texel_bits_of(1) : 1};
  for (std::size_t i = 0; i < texture_.channels; ++i) {
    texel.at(i) = decode_channel(at + i * size_of(texture_.type), texture_.type,
                                 texture_.sampler.normalizes_integers);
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
  return read(level, {position[0], position[1], position[2]});
}

/// Nothing stands for the border.
std::optional<std::int64_t> TextureReader::wrapped(std::int64_t index, std::uint32_t extent,
                                                   unsigned axis) const {
  const std::int64_t size = extent;
  const AddressMode mode =
      texture_.is_cubemap ? AddressMode::Clamp : texture_.sampler.address.at(axis);
  if (mode == AddressMode::Border) {
    return index >= 0 && index < size ? std::optional(index) : std::nullopt;
  }
  if (mode == AddressMode::Clamp || !texture_.sampler.has_normalized_coordinates) {
    return std::clamp<std::int64_t>(index, 0, size - 1);
  }
  const std::int64_t period = mode == AddressMode::Wrap ? size : 2 * size;
  const std::int64_t within = (index % period + period) % period;
  return within < size ? within : period - 1 - within;
}

Texel TextureReader::read_wrapped(const TextureLevel& level, Position position) {
  const auto extents = extents_of(level);
  for (unsigned axis = 0; axis < rank(); ++axis) {
    const std::optional<std::int64_t> index = wrapped(position[axis], extents[axis], axis);
    if (!index) {
      return std::bit_cast<Texel>(texture_.sampler.border);
    }
    position[axis] = *index;
  }
  return read(level, position);
}

TextureReader::Straddle TextureReader::straddle(float coordinate, std::uint32_t extent,
                                                Filter filter) const {
  const bool is_normalized = texture_.sampler.has_normalized_coordinates || texture_.is_cubemap;
  const double texels = tamed_coordinate(double{coordinate} * (is_normalized ? extent : 1));
  if (filter == Filter::Point) {
    return {static_cast<std::int64_t>(std::floor(texels))};
  }
  const auto fixed = static_cast<std::int64_t>(std::floor((texels - 0.5) * whole_weight + 0.5));
  return {fixed >> 8, static_cast<std::uint32_t>(fixed) % whole_weight};
}

TexturePoint TextureReader::on_face(const TexturePoint& point) {
  if (!texture_.is_cubemap) {
    return point;
  }
  const auto [x, y, z] = point;
  const auto project = [&](std::uint32_t positive_face, float major, float s, float t) {
    face_ = positive_face + (major < 0 ? 1 : 0);
    return TexturePoint{(s / std::abs(major) + 1) / 2, (t / std::abs(major) + 1) / 2, 0};
  };
  if (std::abs(x) > std::abs(y) && std::abs(x) > std::abs(z)) {
    return project(0, x, x < 0 ? z : -z, -y);
  }
  return std::abs(y) > std::abs(z) ? project(2, y, x, y < 0 ? -z : z)
                                   : project(4, z, z < 0 ? -x : x, -y);
}

Texel TextureReader::sample_level(const TexturePoint& point, std::uint32_t index) {
  const TextureLevel level = texture_.level(index);
  const auto extents = extents_of(level);
  const Filter filter = gives_floats() ? texture_.sampler.filter : Filter::Point;
  std::array<Straddle, 3> axes{};
  for (unsigned axis = 0; axis < rank(); ++axis) {
    axes[axis] = straddle(point[axis], extents[axis], filter);
  }
  if (filter == Filter::Point) {
    return read_wrapped(level, {axes[0].first, axes[1].first, axes[2].first});
  }
  has_blended_ = true;
  TexelBlend blend;
  for (unsigned corner = 0; corner < 1U << rank(); ++corner) {
    Position position{};
    double weight = 1;
    for (unsigned axis = 0; axis < rank(); ++axis) {
      const bool is_next = (corner >> axis & 1U) != 0;
      position[axis] = axes[axis].first + (is_next ? 1 : 0);
      weight *=
          (is_next ? axes[axis].weight : whole_weight - axes[axis].weight) / double{whole_weight};
    }
    if (weight != 0) {
      blend.add(read_wrapped(level, position), weight);
    }
  }
  return blend.result();
}

Texel TextureReader::sample(TexturePoint point, float level) {
  point = on_face(point);
  if (texture_.level_count() == 1) {
    return sample_level(point, 0);
  }
  const Sampler& sampler = texture_.sampler;
  const double asked =
      std::fmin(std::fmax(level + sampler.level_bias, sampler.min_level), sampler.max_level);
  const double clamped = std::clamp<double>(tamed_coordinate(asked), 0, texture_.levels - 1);
  const auto fixed = static_cast<std::uint32_t>(clamped * whole_weight);
  const std::uint32_t weight = fixed % whole_weight;
  if (sampler.level_filter == Filter::Point || !gives_floats() || weight == 0) {
    return sample_level(point, (fixed + whole_weight / 2) / whole_weight);
  }
  has_blended_ = true;
  TexelBlend blend;
  blend.add(sample_level(point, fixed / whole_weight), 1 - weight / double{whole_weight});
  blend.add(sample_level(point, fixed / whole_weight + 1), weight / double{whole_weight});
  return blend.result();
}

Texel TextureReader::gather(TexturePoint point, unsigned channel) {
  point = on_face(point);
  const TextureLevel level = texture_.level(0);
  const std::int64_t x = straddle(point[0], level.width, Filter::Linear).first;
  const std::int64_t y = straddle(point[1], level.height, Filter::Linear).first;
  const auto at = [&](std::int64_t column, std::int64_t row) {
    return read_wrapped(level, {column, rank() > 1 ? row : 0, 0}).at(channel);
  };
  return {at(x, y + 1), at(x + 1, y + 1), at(x + 1, y), at(x, y)};
}

float level_for_gradients(const Texture& texture, const TexturePoint& by_x,
                          const TexturePoint& by_y) {
  const auto length = [&](const TexturePoint& step) {
    return std::hypot(double{step[0]} * texture.width, double{step[1]} * texture.height,
                      double{step[2]} * texture.depth);
  };
  return static_cast<float>(std::log2(std::max(length(by_x), length(by_y))));
}

}  // namespace ptxstep::ptx
