#pragma once

#include "base/texture.hpp"

namespace ptxstep::ptx {

/// Four channels. A stored texel has the bits that memory holds, and a result those of a 32-bit
/// integer or of an f32.
using Texel = std::array<std::uint32_t, 4>;

bool gives_floats(const Texture& texture);
/// The value of a stored channel of 8 or 16 bits that is an integer.
std::int32_t integer_in_channel(std::uint32_t bits, ElementType type);
/// What a read gives for a stored texel that is not filtered.
Texel widen_texel(const Texture& texture, const Texel& stored);
/// The border's colour, as a stored texel.
Texel border_texel(const Texture& texture);

}  // namespace ptxstep::ptx
