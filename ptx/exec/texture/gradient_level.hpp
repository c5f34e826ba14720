#pragma once

#include "base/texture.hpp"

namespace ptxstep::ptx {

/// The mipmap level at which a step of one pixel crosses about one texel, estimated as an H100
/// does. docs/textures.md says how closely.
float level_for_gradients(const Texture& texture, const std::array<float, 3>& by_x,
                          const std::array<float, 3>& by_y);

}  // namespace ptxstep::ptx
