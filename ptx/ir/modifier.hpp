#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

/// A word that follows a mnemonic. Types and state spaces are modifiers too.
enum class Modifier : std::uint16_t {
#define PTX_MODIFIER(enumerator, spelling) enumerator,
#include "ptx/ir/modifiers.def"
#undef PTX_MODIFIER
  Shape,  ///< Any shape of a matrix product. Operation::shape has its numbers.
  Unknown,
};

constexpr std::size_t modifier_count = static_cast<std::size_t>(Modifier::Unknown) + 1;

/// The sizes of a matrix product: A is m × k, and B is k × n.
struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;

  friend bool operator==(const Shape&, const Shape&) = default;
};

/// Words are as PTX writes them, without the dot.
Modifier parse_modifier(std::string_view word);
std::optional<Shape> parse_shape(std::string_view word);
/// It is empty for Modifier::Shape and Modifier::Unknown.
std::string_view name_of(Modifier modifier);

std::optional<Type> type_named_by(Modifier modifier);
std::optional<Space> space_named_by(Modifier modifier);

}  // namespace ptxstep::ptx
