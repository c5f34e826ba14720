#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxstep {

enum class ElementType {
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  E4M3,
  E5M2,
  C64,
  C128,
};

enum class ElementClass { Signed, Unsigned, Float, Complex };

/// The name that specs and views use, such as "f32".
std::string_view to_string(ElementType type);
std::size_t size_of(ElementType type);
/// A complex type is aligned to its whole size, as CUDA's are.
inline std::size_t alignment_of(ElementType type) { return size_of(type); }
ElementClass class_of(ElementType type);

inline bool is_integer(ElementType type) {
  return class_of(type) == ElementClass::Signed || class_of(type) == ElementClass::Unsigned;
}

/// Takes the spec's names, and C's and NumPy's ("float", "float32"), in any letter case.
std::optional<ElementType> parse_element_type(std::string_view name);
std::vector<std::string> element_type_names();

}  // namespace ptxstep
