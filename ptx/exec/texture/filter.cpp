#include "ptx/exec/texture/filter.hpp"

#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "base/small_float.hpp"

namespace ptxstep::ptx {
namespace {

/// The bits below the last place of a quad's greatest texel that the other texels keep.
constexpr int quad_guard_bits = 4;
/// The same for the sum of quads, whose exponent moves in steps of four.
constexpr int sum_guard_bits = 15;

FloatFormat texel_format_of(ElementType type) {
  return type == ElementType::F16 ? f16_format : f32_format;
}

/// A zero or a subnormal has the exponent of the least normal number.
int filter_exponent_of(double value, FloatFormat format) {
  const int least = 2 - (1 << (format.exponent_bits - 1));
  return value == 0 ? least : std::max(std::ilogb(value), least);
}

double last_place_at(int exponent, FloatFormat format) {
  return std::ldexp(1.0, exponent - format.fraction_bits);
}

/// No f16 is so small, so those keep their subnormals.
double flushed_texel(double value) { return std::abs(value) < FLT_MIN ? value * 0 : value; }

}  // namespace

void TexelFilter::add_quad(std::span<const WeightedTexel> quad) {
  for (std::size_t channel = 0; channel < texture_.channels; ++channel) {
    if (!is_integer(texture_.type)) {
      add_floats(quad, channel);
      continue;
    }
    for (const auto& [stored, weight] : quad) {
      sums_.at(channel).total +=
          static_cast<double>(weight) * integer_in_channel(stored.at(channel), texture_.type);
    }
  }
  ++quads_of_level_;
}

void TexelFilter::end_level() {
  quads_of_level_ = 0;
  for (Sum& sum : std::span(sums_).first(is_integer(texture_.type) ? 0 : texture_.channels)) {
    const auto cut = [&](double value) { return std::floor(value / sum.unit) * sum.unit; };
    const auto [first, second] = std::exchange(sum.quads, {});
    sum.total = cut(sum.total) + cut(first) + cut(second);
  }
}

void TexelFilter::add_floats(std::span<const WeightedTexel> quad, std::size_t channel) {
  const FloatFormat format = texel_format_of(texture_.type);
  Sum& sum = sums_.at(channel);
  std::array<double, 4> values{};
  int exponent = filter_exponent_of(0, format);
  for (std::size_t i = 0; i < quad.size(); ++i) {
    const double value = flushed_texel(decode_float(quad[i].stored.at(channel), format));
    sum.is_negative_zero = sum.is_negative_zero && value == 0 && std::signbit(value);
    if (!std::isfinite(value)) {
      sum.non_finite += value;
    } else if (quad[i].weight != 0) {
      values.at(i) = value;
      exponent = std::max(exponent, filter_exponent_of(value, format));
    }
  }
  const double unit = last_place_at(exponent - quad_guard_bits, format);
  double& total = sum.quads.at(quads_of_level_);
  for (std::size_t i = 0; i < quad.size(); ++i) {
    total += std::trunc(values.at(i) / unit) * unit * quad[i].weight / whole_weight;
  }
  const int next_multiple_of_four = ((exponent + 3) >> 2) * 4;
  sum.unit = std::max(sum.unit, last_place_at(next_multiple_of_four - sum_guard_bits, format));
}

/// To the texels' own type, with ties away from zero.
float TexelFilter::round_floats(const Sum& sum) const {
  const FloatFormat format = texel_format_of(texture_.type);
  if (std::isnan(sum.non_finite)) {
    return std::bit_cast<float>(texture_.type == ElementType::F16 ? 0x7FFF'E000U : 0x7FFF'FFFFU);
  }
  if (sum.non_finite != 0) {
    return static_cast<float>(sum.non_finite);
  }
  if (sum.total == 0) {
    return sum.is_negative_zero ? -0.0F : 0.0F;
  }
  const double unit = last_place_at(filter_exponent_of(sum.total, format), format);
  return static_cast<float>(flushed_texel(std::round(sum.total / unit) * unit));
}

/// To a fraction of 16 bits, whatever the texels' size.
float TexelFilter::round_fractions(const Sum& sum) const {
  const auto total = static_cast<std::int32_t>(sum.total);
  const auto rounded = [](std::int32_t weighted) { return (weighted + 128) >> 8; };
  switch (texture_.type) {
    case ElementType::U8:
      return static_cast<float>(rounded(257 * total) / 65535.0);
    case ElementType::U16:
      return static_cast<float>(rounded(total) / 65535.0);
    case ElementType::I8: {
      // Shifts and adds stand in for a product with 32767 / (127 * 256).
      const std::int32_t scaled = total + (((total >> 4) + (total >> 12) + 4) >> 3);
      return static_cast<float>(std::max(scaled / 32767.0, -1.0));
    }
    default:
      return static_cast<float>(std::max(rounded(total) / 32767.0, -1.0));
  }
}

Texel TexelFilter::result() const {
  Texel texel{};
  for (std::size_t channel = 0; channel < texture_.channels; ++channel) {
    const Sum& sum = sums_.at(channel);
    texel.at(channel) = std::bit_cast<std::uint32_t>(
        is_integer(texture_.type) ? round_fractions(sum) : round_floats(sum));
  }
  return texel;
}

}  // namespace ptxstep::ptx
