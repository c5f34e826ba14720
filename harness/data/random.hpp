#pragma once

#include <cstdint>
#include <string_view>

#include "base/blob.hpp"
#include "base/element_type.hpp"

// Uniform random elements from SplitMix64. docs/spec.md defines every bit, and specs rely on it:
// the same arguments must give the same contents on every machine and in every version.

namespace ptxstep {

/// From `least` to `most` inclusive. Both are given as 64 bits, extended by their sign.
Blob random_integers(ElementType type, std::uint64_t count, std::uint64_t seed, std::uint64_t least,
                     std::uint64_t most);

/// Floating-point or complex elements, each part from `least` to `most`.
Blob random_reals(ElementType type, std::uint64_t count, std::uint64_t seed, double least,
                  double most);

/// The seed of a buffer that gives none, so that two such buffers differ.
std::uint64_t seed_from_name(std::string_view name);

}  // namespace ptxstep
