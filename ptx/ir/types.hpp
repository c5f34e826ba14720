#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/element_type.hpp"

namespace ptxstep::ptx {

enum class Space : std::uint8_t { Generic, Register, Global, Constant, Shared, Local, Parameter };

enum class Type : std::uint8_t {
  Pred,
  B8,
  B16,
  B32,
  B64,
  B128,
  U8,
  U16,
  U32,
  U64,
  S8,
  S16,
  S32,
  S64,
  F16,
  BF16,
  F32,
  F64,
  F16x2,
  BF16x2,
  F32x2,
  Opaque,  ///< A reference to a texture, sampler or surface.
};

enum class TypeClass : std::uint8_t { Predicate, Bits, Unsigned, Signed, Float, Opaque };

/// Names are as PTX writes them, without the dot.
std::optional<Type> parse_type(std::string_view name);
std::optional<Space> parse_space(std::string_view name);
std::string_view name_of(Type type);
std::string_view name_of(Space space);

std::uint32_t width_of(Type type);  ///< In bytes.
TypeClass type_class(Type type);
/// For a packed type, returns the type of each half. Untyped bits have no element type.
std::optional<ElementType> element_type_of(Type type);

inline bool is_float(Type type) { return type_class(type) == TypeClass::Float; }
inline bool is_signed(Type type) { return type_class(type) == TypeClass::Signed; }

}  // namespace ptxstep::ptx
