#pragma once

#include <array>
#include <cstdint>

#include "base/small_float.hpp"
#include "ptx/ir/modifier.hpp"

namespace ptxstep::ptx::matrix {

enum class Element : std::uint8_t {
  B1,
  S4,
  U4,
  S8,
  U8,
  S32,
  E4M3,
  E5M2,
  F16,
  BF16,
  TF32,
  F32,
  F64,
  // These three take a byte each: fp6 in its low six bits, and fp4 in the middle of those six.
  E3M2,
  E2M3,
  E2M1,
  PackedE2M1,
};

struct ElementFacts {
  Modifier modifier = Modifier::Unknown;
  unsigned bits = 0;
  FloatFormat format{};  ///< The format of the top bits. Tensor cores ignore the rest of a tf32.
};

constexpr std::array<ElementFacts, 17> element_facts{{
    {Modifier::B1, 1},
    {Modifier::S4, 4},
    {Modifier::U4, 4},
    {Modifier::S8, 8},
    {Modifier::U8, 8},
    {Modifier::S32, 32},
    {Modifier::E4M3, 8, e4m3_format},
    {Modifier::E5M2, 8, e5m2_format},
    {Modifier::F16, 16, f16_format},
    {Modifier::BF16, 16, bf16_format},
    {Modifier::TF32, 32, {8, 10}},
    {Modifier::F32, 32, f32_format},
    {Modifier::F64, 64},
    {Modifier::E3M2, 8, e3m2_format},
    {Modifier::E2M3, 8, e2m3_format},
    {Modifier::E2M1, 8, e2m1_format},
    {Modifier::E2M1, 4, e2m1_format},
}};

constexpr const ElementFacts& facts_of(Element element) {
  return element_facts[static_cast<std::size_t>(element)];
}
constexpr unsigned bits_of(Element element) { return facts_of(element).bits; }
constexpr bool is_integer(Element element) { return element <= Element::S32; }
constexpr bool is_fp8(Element element) {
  return element == Element::E4M3 || element == Element::E5M2;
}

constexpr bool is_below_fp8(Element element) { return element >= Element::E3M2; }

/// A cell of a matrix holds one element, or 32 of type b1.
constexpr unsigned cell_bits(Element element) {
  return element == Element::B1 ? 32 : bits_of(element);
}
constexpr unsigned cells_for(Element element, unsigned count) {
  return count * bits_of(element) / cell_bits(element);
}

}  // namespace ptxstep::ptx::matrix
