#include "ptx/ir/types.hpp"

#include <array>

#include "base/enum_names.hpp"

namespace ptxstep::ptx {
namespace {

struct TypeRow {
  std::string_view name;
  std::uint32_t width;
  TypeClass type_class;
  std::optional<ElementType> element{};
};

constexpr std::array<TypeRow, 22> type_rows{{
    {"pred", 1, TypeClass::Predicate},
    {"b8", 1, TypeClass::Bits},
    {"b16", 2, TypeClass::Bits},
    {"b32", 4, TypeClass::Bits},
    {"b64", 8, TypeClass::Bits},
    {"b128", 16, TypeClass::Bits},
    {"u8", 1, TypeClass::Unsigned, ElementType::U8},
    {"u16", 2, TypeClass::Unsigned, ElementType::U16},
    {"u32", 4, TypeClass::Unsigned, ElementType::U32},
    {"u64", 8, TypeClass::Unsigned, ElementType::U64},
    {"s8", 1, TypeClass::Signed, ElementType::I8},
    {"s16", 2, TypeClass::Signed, ElementType::I16},
    {"s32", 4, TypeClass::Signed, ElementType::I32},
    {"s64", 8, TypeClass::Signed, ElementType::I64},
    {"f16", 2, TypeClass::Float, ElementType::F16},
    {"bf16", 2, TypeClass::Float, ElementType::BF16},
    {"f32", 4, TypeClass::Float, ElementType::F32},
    {"f64", 8, TypeClass::Float, ElementType::F64},
    {"f16x2", 4, TypeClass::Float, ElementType::F16},
    {"bf16x2", 4, TypeClass::Float, ElementType::BF16},
    {"f32x2", 8, TypeClass::Float, ElementType::F32},
    {"texref", 8, TypeClass::Opaque},
}};

constexpr EnumNames<Space, 7> space_names{
    {"generic", "reg", "global", "const", "shared", "local", "param"}};

const TypeRow& type_row(Type type) { return type_rows.at(static_cast<std::size_t>(type)); }

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  for (std::size_t i = 0; i < type_rows.size(); ++i) {
    if (type_rows[i].name == name) {
      return static_cast<Type>(i);
    }
  }
  if (name == "samplerref" || name == "surfref") {
    return Type::Opaque;
  }
  return std::nullopt;
}

std::optional<Space> parse_space(std::string_view name) {
  if (name == "shared::cta" || name == "shared::cluster") {
    return Space::Shared;
  }
  if (name == "param::entry" || name == "param::func") {
    return Space::Parameter;
  }
  return name == "generic" ? std::nullopt : space_names.parse(name);
}

std::string_view name_of(Type type) { return type_row(type).name; }
std::string_view name_of(Space space) { return space_names.name(space); }
std::uint32_t width_of(Type type) { return type_row(type).width; }
TypeClass type_class(Type type) { return type_row(type).type_class; }
std::optional<ElementType> element_type_of(Type type) { return type_row(type).element; }

}  // namespace ptxstep::ptx
