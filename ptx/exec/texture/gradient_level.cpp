#include "ptx/exec/texture/gradient_level.hpp"

#include <cfloat>
#include <cmath>

namespace ptxstep::ptx {
namespace {

using TexelStep = std::array<double, 3>;

/// The unit computes with floats that have this many bits of fraction.
constexpr int step_bits = 9;

/// 256 log2(1 + i / 256), as measured on an H100.
constexpr std::array<std::uint8_t, 256> level_logarithms{
    0,   2,   4,   5,   6,   8,   9,   11,  12,  13,  15,  16,  18,  19,  20,  22,  23,  24,  26,
    27,  28,  30,  31,  32,  34,  35,  36,  38,  39,  40,  42,  43,  44,  45,  47,  48,  49,  50,
    52,  53,  54,  55,  57,  58,  59,  60,  62,  63,  64,  65,  66,  68,  69,  70,  71,  72,  74,
    75,  76,  77,  78,  79,  81,  82,  83,  84,  85,  86,  88,  89,  90,  91,  92,  93,  94,  95,
    97,  98,  99,  100, 101, 102, 103, 104, 105, 106, 107, 109, 110, 111, 112, 113, 114, 115, 116,
    117, 118, 119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 135, 136,
    137, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147, 148, 149, 150, 151, 152, 153, 154,
    155, 156, 157, 158, 159, 160, 161, 162, 162, 163, 164, 165, 166, 167, 168, 169, 170, 171, 172,
    173, 173, 174, 175, 176, 177, 178, 179, 180, 181, 181, 182, 183, 184, 185, 186, 187, 188, 188,
    189, 190, 191, 192, 193, 194, 195, 195, 196, 197, 198, 199, 200, 200, 201, 202, 203, 204, 205,
    205, 206, 207, 208, 209, 210, 210, 211, 212, 213, 214, 214, 215, 216, 217, 218, 218, 219, 220,
    221, 222, 222, 223, 224, 225, 226, 226, 227, 228, 229, 229, 230, 231, 232, 233, 233, 234, 235,
    236, 236, 237, 238, 239, 239, 240, 241, 242, 242, 243, 244, 245, 245, 246, 247, 248, 248, 249,
    250, 251, 251, 252, 253, 253, 254, 255, 255};

double step_unit_of(double value, int bits = step_bits) {
  return value == 0 ? DBL_MIN : std::ldexp(1.0, std::ilogb(value) - bits);
}

double cut_to_unit(double value, double unit) { return std::trunc(value / unit) * unit; }
double cut_step(double value) { return cut_to_unit(value, step_unit_of(value)); }

/// Multiplies by a factor from 1 to 2, and adds `bias` of the last place before it cuts the result.
double scale_step(double value, double factor, double bias) {
  const double unit = step_unit_of(value);
  return std::copysign(std::floor(std::floor(std::abs(value) / unit) * factor + bias) * unit,
                       value);
}

double eleven_eighths_of(double value) { return scale_step(value, 11.0 / 8, 0.5); }

TexelStep in_texels(const Texture& texture, const std::array<float, 3>& gradient) {
  const std::array extents{texture.width, texture.height, texture.depth};
  TexelStep step{};
  for (std::size_t axis = 0; axis < step.size() && extents[axis] != 0; ++axis) {
    const double given =
        std::isnan(gradient[axis]) ? 0 : std::clamp(gradient[axis], -FLT_MAX, FLT_MAX);
    const double power = std::ldexp(1.0, std::ilogb(extents[axis]));
    step[axis] = cut_step(scale_step(given, extents[axis] / power, 7.0 / 8) * power);
  }
  return step;
}

/// The longest part, plus 11/32 of the next and a quarter of the least.
double estimate_length(TexelStep step) {
  std::ranges::transform(step, step.begin(), [](double part) { return cut_step(std::abs(part)); });
  std::ranges::sort(step, std::greater{});
  const double middle = eleven_eighths_of(step[1]);
  return step[0] + (middle + cut_to_unit(step[2], step_unit_of(middle))) / 4;
}

/// The sum or the difference of the steps, with 11/16 for the root of a half.
TexelStep diagonal_of(const TexelStep& x, const TexelStep& y, double sign) {
  TexelStep diagonal{};
  for (std::size_t axis = 0; axis < diagonal.size(); ++axis) {
    const double unit = step_unit_of(std::max(std::abs(x[axis]), std::abs(y[axis])), step_bits + 1);
    diagonal[axis] =
        eleven_eighths_of(cut_to_unit(x[axis], unit) + sign * cut_to_unit(y[axis], unit)) / 2;
  }
  return diagonal;
}

}  // namespace

float level_for_gradients(const Texture& texture, const std::array<float, 3>& by_x,
                          const std::array<float, 3>& by_y) {
  const TexelStep x = in_texels(texture, by_x);
  const TexelStep y = in_texels(texture, by_y);
  const double length =
      std::max({estimate_length(x), estimate_length(y), estimate_length(diagonal_of(x, y, 1)),
                estimate_length(diagonal_of(x, y, -1))});
  if (length == 0) {
    return -HUGE_VALF;
  }
  const int exponent = std::ilogb(length);
  const auto fraction = static_cast<std::size_t>(std::ldexp(length, 8 - exponent)) - 256;
  return static_cast<float>(exponent + level_logarithms.at(fraction) / 256.0);
}

}  // namespace ptxstep::ptx
