#pragma once

#include <cstdint>

// An H100's special-function unit, bit for bit. Except for tanh, it takes subnormal operands and
// results for zero.

namespace ptxstep::ptx::math::unit {

float reciprocal(float a);
float reciprocal_root(float a);
float square_root(float a);
float exp2(float a);
float log2(float a);
float tanh(float a);

/// The angle is in turns.
float sine(float turns);
float cosine(float turns);

/// These read and write only the high word of an f64.
std::uint64_t reciprocal_of_double(std::uint64_t bits);
std::uint64_t reciprocal_root_of_double(std::uint64_t bits);

}  // namespace ptxstep::ptx::math::unit
