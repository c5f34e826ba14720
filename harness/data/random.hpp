#pragma once

#include <cstdint>
#include <string_view>

#include "base/blob.hpp"
#include "base/element_type.hpp"

// Uniform random elements from SplitMix64. docs/spec.md defines every bit, and specs rely on it:
// the same arguments must give the same contents on every machine and in every version.

namespace ptxstep {

/// Integers from `minimum` to `maximum` inclusive. Signed bounds are sign-extended to 64 bits.
Blob random_integers(ElementType type, std::uint64_t count, std::uint64_t seed,
                     std::uint64_t minimum, std::uint64_t maximum);

/// Floating-point or complex elements, each part from `minimum` to `maximum`.
Blob random_reals(ElementType type, std::uint64_t count, std::uint64_t seed, double minimum,
                  double maximum);

/// The default seed of a buffer. It depends on the name, so that two buffers differ.
std::uint64_t seed_from_name(std::string_view name);

}  // namespace ptxstep
