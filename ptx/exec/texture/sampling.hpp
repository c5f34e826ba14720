#pragma once

// Which texels an H100's texture unit reads, and with what weights. docs/textures.md describes it.

#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/texture/filter.hpp"

namespace ptxstep::ptx {

using TexturePoint = std::array<float, 3>;

/// Faults if the launch has no such object.
const Texture& texture_with_handle(const Site& site, std::uint64_t handle, bool is_surface);

/// Reads one texture for one thread.
class TextureReader {
 public:
  TextureReader(const Site& site, const Texture& texture, std::uint32_t layer)
      : site_(site), texture_(texture), layer_(layer) {}

  /// Takes whole texel numbers. Outside the texture, the result is zero.
  Texel fetch(const std::array<std::int32_t, 3>& position);
  /// For a cubemap, the point is a direction. With no level, the sampler's bias does not apply.
  Texel sample(const TexturePoint& given, std::optional<float> level);
  /// One channel of the four texels that bilinear filtering would blend.
  Texel gather(const TexturePoint& given, unsigned channel);

  /// Whether a result was rounded, which another GPU may do in another way.
  bool has_blended() const { return has_blended_; }

 private:
  /// The texel at or before a coordinate, and the weight of the next, in 256ths.
  struct Straddle {
    std::int64_t first = 0;
    std::uint32_t weight = 0;
  };
  using Coordinates = std::array<double, 3>;
  using Position = std::array<std::int64_t, 3>;

  std::array<std::uint32_t, 3> extents_of(const TextureLevel& level) const;
  AddressMode address_mode(std::size_t axis) const;
  Coordinates on_face(const TexturePoint& point);
  Straddle straddle(const Coordinates& point, const TextureLevel& level, std::size_t axis,
                    Filter filter) const;
  std::array<Straddle, 3> straddles(const Coordinates& point, const TextureLevel& level) const;
  std::optional<std::int64_t> wrapped(std::int64_t index, std::uint32_t extent,
                                      std::size_t axis) const;
  // These give stored texels.
  Texel read(const TextureLevel& level, const Position& position);
  Texel read_wrapped(const TextureLevel& level, Position position);

  std::uint32_t level_in_256ths(std::optional<float> level) const;
  void add_level(TexelFilter& filter, const Coordinates& point, std::uint32_t index,
                 std::uint32_t weight);

  const Site& site_;
  const Texture& texture_;
  std::uint32_t layer_;
  std::uint32_t face_ = 0;
  bool has_blended_ = false;
};

}  // namespace ptxstep::ptx
