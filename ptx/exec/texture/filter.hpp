#pragma once

// The arithmetic of an H100's texture filter. docs/textures.md describes it.

#include <span>

#include "ptx/exec/texture/texel.hpp"

namespace ptxstep::ptx {

/// Weights are whole numbers, which add up to this.
constexpr std::uint32_t whole_weight = 256;

struct WeightedTexel {
  Texel stored{};
  std::uint32_t weight = 0;
};

/// Blends the texels of one read, a slice of one level at a time.
class TexelFilter {
 public:
  explicit TexelFilter(const Texture& texture) : texture_(texture) {}

  /// Takes up to four texels. One whose weight was rounded to zero still passes on a NaN.
  void add_quad(std::span<const WeightedTexel> quad);
  /// Call it after a level's one or two quads.
  void end_level();
  Texel result() const;

 private:
  /// Doubles hold all of these sums exactly.
  struct Sum {
    double total = 0;
    std::array<double, 2> quads{};  ///< The floats of a level that has not ended.
    double unit = 0;                ///< The least bit that a sum of floats keeps.
    double non_finite = 0;
    bool is_negative_zero = true;
  };

  void add_floats(std::span<const WeightedTexel> quad, std::size_t channel);
  float round_floats(const Sum& sum) const;
  float round_fractions(const Sum& sum) const;

  const Texture& texture_;
  std::array<Sum, 4> sums_{};
  std::size_t quads_of_level_ = 0;
};

}  // namespace ptxstep::ptx
