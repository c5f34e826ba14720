#include "ptx/exec/texture/texel.hpp"

#include <bit>
#include <cmath>

#include "base/small_float.hpp"

namespace ptxstep::ptx {
namespace {

/// The stored integer that stands for 1.
double full_scale_of(ElementType type) {
  const std::size_t bits = 8 * size_of(type) - (class_of(type) == ElementClass::Unsigned ? 0 : 1);
  return (1U << bits) - 1;
}

std::uint32_t widen_channel(std::uint32_t bits, ElementType type, bool normalizes) {
  if (size_of(type) == sizeof bits) {
    return bits;
  }
  if (type == ElementType::F16) {
    const auto value = static_cast<float>(decode_float(bits, f16_format));
    // A NaN keeps its sign and its payload, and is not quieted.
    return std::isnan(value) ? (bits & 0x8000U) << 16U | 0x7F80'0000U | (bits & 0x3FFU) << 13U
                             : std::bit_cast<std::uint32_t>(value);
  }
  const std::int32_t value = integer_in_channel(bits, type);
  const auto fraction = static_cast<float>(std::max(value / full_scale_of(type), -1.0));
  return normalizes ? std::bit_cast<std::uint32_t>(fraction) : static_cast<std::uint32_t>(value);
}

std::uint32_t narrow_border(float value, const Texture& texture) {
  if (texture.type == ElementType::F16) {
    return encode_float(value, f16_format, Rounding::TowardZero);
  }
  if (size_of(texture.type) == sizeof value) {
    return std::bit_cast<std::uint32_t>(value);
  }
  const std::uint32_t mask = (1U << (8 * size_of(texture.type))) - 1;
  if (!gives_floats(texture)) {
    return std::bit_cast<std::uint32_t>(value) & mask;
  }
  const double least = class_of(texture.type) == ElementClass::Unsigned ? 0 : -1;
  const double fraction = std::isnan(value) ? 0 : std::clamp<double>(value, least, 1);
  // It is first cut to four more bits than a texel has.
  const double scale = full_scale_of(texture.type);
  const double steps = 16 * (scale + 1);
  return static_cast<std::uint32_t>(std::lround(std::trunc(fraction * steps) / steps * scale)) &
         mask;
}

}  // namespace

bool gives_floats(const Texture& texture) {
  return !is_integer(texture.type) ||
         (texture.sampler.normalizes_integers && size_of(texture.type) < 4);
}

std::int32_t integer_in_channel(std::uint32_t bits, ElementType type) {
  const std::uint32_t sign =
      class_of(type) == ElementClass::Unsigned ? 0 : 1U << (8 * size_of(type) - 1);
  return static_cast<std::int32_t>((bits ^ sign) - sign);
}

Texel widen_texel(const Texture& texture, const Texel& stored) {
  Texel result{};
  for (std::size_t i = 0; i < texture.channels; ++i) {
    result.at(i) = widen_channel(stored.at(i), texture.type, texture.sampler.normalizes_integers);
  }
  return result;
}

Texel border_texel(const Texture& texture) {
  Texel stored{};
  for (std::size_t i = 0; i < texture.channels; ++i) {
    stored.at(i) = narrow_border(texture.sampler.border.at(i), texture);
  }
  return stored;
}

}  // namespace ptxstep::ptx
