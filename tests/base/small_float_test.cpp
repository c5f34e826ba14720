#include "base/small_float.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "tests/support/checks.hpp"

namespace ptxstep {

TEST_CASE("encoding as f32 agrees with the host's conversion") {
  std::mt19937_64 random(1);
  int wrong = 0;
  for (int i = 0; i < 100000; ++i) {
    const double value = std::ldexp(static_cast<double>(static_cast<std::int32_t>(random()) >> 5),
                                    static_cast<int>(random() % 320) - 190);
    const auto expected = static_cast<float>(value);
    wrong += encode_float(value, f32_format) != std::bit_cast<std::uint32_t>(expected) ? 1 : 0;
    wrong += decode_float(std::bit_cast<std::uint32_t>(expected), f32_format) != expected ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the narrow formats have their defined limits") {
  CHECK(decode_float(largest_finite_bits(f16_format), f16_format) == 65504);
  CHECK(decode_float(largest_finite_bits(e4m3_format), e4m3_format) == 448);
  CHECK(decode_float(largest_finite_bits(e5m2_format), e5m2_format) == 57344);
  CHECK(decode_float(1, f16_format) == std::ldexp(1, -24));
  CHECK(encode_float(65520, f16_format) == 0x7C00);
  CHECK(encode_float(65520, f16_format, Rounding::TowardZero) == 0x7BFF);
  CHECK(encode_float(-1e-30, f16_format, Rounding::Down) == 0x8001);
  CHECK(std::isnan(decode_float(0x7F, e4m3_format)));
}

}  // namespace ptxstep
