#include "ptx/ir/operation.hpp"

#include <algorithm>
#include <array>

#include "base/enum_names.hpp"
#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

constexpr auto modifier_spellings = std::to_array<std::string_view>({
#define PTX_MODIFIER(enumerator, spelling) spelling,
#include "ptx/ir/modifiers.def"
#undef PTX_MODIFIER
});

static_assert(std::ranges::is_sorted(modifier_spellings));
static_assert(modifier_spellings.size() <= 64, "Operation keeps one bit for each");

constexpr EnumNames<MemoryScope, 5> scope_spellings{{"", "cta", "cluster", "gpu", "sys"}};
constexpr EnumNames<Semantics, 6> semantics_spellings{
    {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"}};
constexpr EnumNames<Rounding, 4> rounding_spellings{{"rn", "rz", "rm", "rp"}};

std::optional<Modifier> parse_modifier(std::string_view word) {
  word = word.substr(0, word.find("::"));
  const auto* found = std::ranges::lower_bound(modifier_spellings, word);
  if (found == modifier_spellings.end() || *found != word) {
    return std::nullopt;
  }
  return static_cast<Modifier>(found - modifier_spellings.begin());
}

/// Parses the floating-point types that only conversions and matrix instructions name.
std::optional<ElementType> parse_narrow_float(std::string_view word) {
  if (word.starts_with("e4m3") || word.starts_with("e5m2")) {
    return word[1] == '4' ? ElementType::E4M3 : ElementType::E5M2;
  }
  return word == "tf32" ? std::optional(ElementType::F32) : std::nullopt;
}

Comparison parse_comparison(std::string_view word) {
  if (is_among(word, {"eq", "ne", "equ", "neu"})) {
    return Comparison::Equal;
  }
  if (is_among(word, {"lt", "ge", "ltu", "geu", "lo", "hs"})) {
    return Comparison::Less;
  }
  if (is_among(word, {"gt", "le", "gtu", "leu", "hi", "ls"})) {
    return Comparison::Greater;
  }
  if (word == "num") {
    return Comparison::IsNumber;
  }
  return word == "nan" ? Comparison::IsNan : Comparison::None;
}

Proxy proxy_of(const Operation& operation) {
  if (!operation.is_proxy_fence()) {
    const bool is_bulk_copy = operation.is(Opcode::Cp) && operation.has(Modifier::Bulk);
    return is_bulk_copy || operation.has(Modifier::MmaAsync) ? Proxy::Async : Proxy::Generic;
  }
  if (operation.has(Modifier::Async)) {
    return Proxy::Async;
  }
  return operation.has(Modifier::Alias) ? Proxy::Alias : Proxy::TensorMap;
}

/// Refines the category for opcodes whose forms have different effects.
Category category_of_form(const Operation& operation) {
  if (operation.is(Opcode::Wmma) && operation.has(Modifier::Load)) {
    return Category::MatrixLoad;
  }
  if (operation.is(Opcode::Wmma) && operation.has(Modifier::Store)) {
    return Category::MatrixStore;
  }
  // st.bulk stores no register, so only its memory access describes its effect.
  if (operation.is(Opcode::St) && operation.has(Modifier::Bulk)) {
    return Category::Other;
  }
  return category_of(operation.opcode);
}

}  // namespace

bool Operation::is_strong() const {
  return is(Category::Atomic) || semantics != Semantics::Weak || has(Modifier::Cv);
}

bool Operation::multiplies_matrices() const {
  return is(Opcode::Mma) || has(Modifier::Mma) || has(Modifier::MmaAsync);
}

bool Operation::names_only(Type type, std::initializer_list<Modifier> allowed) const {
  std::uint64_t others = modifier_bits_;
  for (const Modifier modifier : allowed) {
    others &= ~bit(modifier);
  }
  return type_bits_ == bit(type) && others == 0 && space_bits_ == 0 && !has_other_words_ &&
         memory_scope == MemoryScope::Unstated && semantics == Semantics::Weak;
}

void Operation::add_element_type(std::optional<ElementType> type) {
  if (element_type_count_ < element_types_.size()) {
    element_types_.at(element_type_count_++) = type;
  }
}

void Operation::add_modifier(std::string_view word) {
  if (const auto named = parse_space(word)) {
    space = space_bits_ == 0 ? *named : space;
    space_bits_ |= static_cast<std::uint8_t>(bit(*named));
    reaches_cluster = reaches_cluster || word == "shared::cluster";
  } else if (const auto modifier = parse_modifier(word)) {
    modifier_bits_ |= bit(*modifier);
  } else if (const auto scope = scope_spellings.parse(word)) {
    memory_scope = *scope;
  } else if (const auto stated = semantics_spellings.parse(word)) {
    semantics = *stated;
  } else if (const auto mode = rounding_spellings.parse(word)) {
    rounding = mode;
  } else {
    has_other_words_ = true;
  }
}

Operation decode_operation(std::string_view mnemonic, std::span<const std::string_view> modifiers) {
  Operation operation;
  operation.opcode = parse_opcode(mnemonic);
  bool has_named_type = false;
  for (const std::string_view word : modifiers) {
    if (const auto type = parse_type(word)) {
      operation.first_type = has_named_type ? operation.first_type : type;
      operation.last_type = type;
      operation.type_bits_ |= Operation::bit(*type);
      operation.add_element_type(element_type_of(*type));
      has_named_type = true;
    } else if (const auto narrow = parse_narrow_float(word)) {
      operation.add_element_type(narrow);
      operation.has_other_words_ = true;
      has_named_type = has_named_type || narrow != ElementType::F32;
    } else {
      operation.add_modifier(word);
    }
  }
  operation.category = category_of_form(operation);
  operation.proxy = proxy_of(operation);
  if (operation.is(Opcode::Setp, Opcode::Set) && !modifiers.empty()) {
    operation.comparison = parse_comparison(modifiers.front());
  }
  return operation;
}

}  // namespace ptxstep::ptx
