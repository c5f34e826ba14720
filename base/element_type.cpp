#include "base/element_type.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

struct ElementTypeRow {
  std::string_view name;
  std::size_t size;
  ElementClass element_class;
  std::string_view aliases;
};

constexpr std::array<ElementTypeRow, 16> element_types{{
    {"i8", 1, ElementClass::Signed, "s8,int8,int8_t,char,signed char"},
    {"i16", 2, ElementClass::Signed, "s16,int16,int16_t,short"},
    {"i32", 4, ElementClass::Signed, "s32,int32,int32_t,int"},
    {"i64", 8, ElementClass::Signed, "s64,int64,int64_t,long,long long,ptrdiff_t"},
    {"u8", 1, ElementClass::Unsigned, "uint8,uint8_t,unsigned char,byte,bool"},
    {"u16", 2, ElementClass::Unsigned, "uint16,uint16_t,unsigned short"},
    {"u32", 4, ElementClass::Unsigned, "uint32,uint32_t,unsigned,unsigned int,uint"},
    {"u64", 8, ElementClass::Unsigned, "uint64,uint64_t,unsigned long,unsigned long long,size_t"},
    {"f16", 2, ElementClass::Float, "float16,fp16,half,__half"},
    {"bf16", 2, ElementClass::Float, "bfloat16,nv_bfloat16,__nv_bfloat16"},
    {"f32", 4, ElementClass::Float, "float32,fp32,float,single"},
    {"f64", 8, ElementClass::Float, "float64,fp64,double"},
    {"e4m3", 1, ElementClass::Float, "float8_e4m3fn,__nv_fp8_e4m3"},
    {"e5m2", 1, ElementClass::Float, "float8_e5m2,__nv_fp8_e5m2"},
    {"c64", 8, ElementClass::Complex, "complex64,cucomplex,cufloatcomplex"},
    {"c128", 16, ElementClass::Complex, "complex128,cudoublecomplex"},
}};

const ElementTypeRow& row_of(ElementType type) {
  return element_types.at(static_cast<std::size_t>(type));
}

}  // namespace

std::string_view to_string(ElementType type) { return row_of(type).name; }
std::size_t size_of(ElementType type) { return row_of(type).size; }
ElementClass class_of(ElementType type) { return row_of(type).element_class; }

std::optional<ElementType> parse_element_type(std::string_view name) {
  const std::string wanted = to_lower(trim(name));
  for (std::size_t i = 0; i < element_types.size(); ++i) {
    const auto aliases = split(element_types[i].aliases, ',');
    if (element_types[i].name == wanted || std::ranges::count(aliases, wanted) != 0) {
      return static_cast<ElementType>(i);
    }
  }
  return std::nullopt;
}

std::vector<std::string> element_type_names() {
  std::vector<std::string> names;
  names.reserve(element_types.size());
  for (const ElementTypeRow& row : element_types) {
    names.emplace_back(row.name);
  }
  return names;
}

}  // namespace ptxstep
