#include "harness/data/random.hpp"

#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

std::uint64_t next_splitmix64(std::uint64_t& state) {
  state += 0x9E3779B97F4A7C15;
  std::uint64_t z = state;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

/// Calls `encode(draw, out)` for each element, or for each part of a complex one.
template <typename Encode>
Blob generate_from_draws(ElementType type, std::uint64_t count, std::uint64_t state,
                         const Encode& encode) {
  const std::size_t step = size_of(component_type(type));
  return Blob::generate(count * size_of(type), [&](std::uint64_t, MutableByteSpan page) {
    for (std::size_t offset = 0; offset < page.size(); offset += step) {
      encode(next_splitmix64(state), page.subspan(offset));
    }
  });
}

}  // namespace

Blob random_integers(ElementType type, std::uint64_t count, std::uint64_t seed,
                     std::uint64_t minimum, std::uint64_t maximum) {
  const __uint128_t choices = __uint128_t{maximum - minimum} + 1;
  return generate_from_draws(type, count, seed, [&](std::uint64_t draw, MutableByteSpan out) {
    encode_integer(type, minimum + static_cast<std::uint64_t>((draw * choices) >> 64), out);
  });
}

Blob random_reals(ElementType type, std::uint64_t count, std::uint64_t seed, double minimum,
                  double maximum) {
  const ElementType part = component_type(type);
  return generate_from_draws(type, count, seed, [&](std::uint64_t draw, MutableByteSpan out) {
    const double unit = static_cast<double>(draw >> 11) * 0x1p-53;
    encode_real(part, minimum + unit * (maximum - minimum), out);
  });
}

std::uint64_t seed_from_name(std::string_view name) {
  std::uint64_t fnv1a = 0xCBF29CE484222325;
  for (const char c : name) {
    fnv1a = (fnv1a ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }
  return fnv1a;
}

}  // namespace ptxstep
