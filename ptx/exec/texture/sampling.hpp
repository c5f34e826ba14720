#pragma once

// What the texture unit computes, by the formulas of the CUDA Programming Guide.

#include "base/texture.hpp"
#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Four channels, each the bits of an integer or of an f32.
using Texel = std::array<std::uint32_t, 4>;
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
  /// For a cubemap, `point` is a direction.
  Texel sample(TexturePoint point, float level);
  /// One channel of the four texels that bilinear filtering would blend.
  Texel gather(TexturePoint point, unsigned channel);

  /// Whether a result was rounded, which a GPU may do in another way.
  bool has_blended() const { return has_blended_; }

 private:
  /// The texel at or before a coordinate, and the weight of the next, in 256ths.
  struct Straddle {
    std::int64_t first = 0;
    std::uint32_t weight = 0;
  };
  using Position = std::array<std::int64_t, 3>;

  unsigned rank() const;
  std::array<std::uint32_t, 3> extents_of(const TextureLevel& level) const;
  TexturePoint on_face(const TexturePoint& point);
  Straddle straddle(float coordinate, std::uint32_t extent, Filter filter) const;
  std::optional<std::int64_t> wrapped(std::int64_t index, std::uint32_t extent,
                                      unsigned axis) const;
  Texel read(const TextureLevel& level, const Position& position);
  Texel read_wrapped(const TextureLevel& level, Position position);
  Texel sample_level(const TexturePoint& point, std::uint32_t index);
  bool gives_floats() const;

  const Site& site_;
  const Texture& texture_;
  std::uint32_t layer_;
  std::uint32_t face_ = 0;
  bool has_blended_ = false;
};

/// The mipmap level at which a step of one pixel crosses about one texel.
float level_for_gradients(const Texture& texture, const TexturePoint& by_x,
                          const TexturePoint& by_y);

}  // namespace ptxstep::ptx
