#include "ptx/ir/operation.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

/// The modifiers that name the values of each enumeration, in its order.
constexpr std::array scope_modifiers{Modifier::Cta, Modifier::Cluster, Modifier::Gpu,
                                     Modifier::Sys};
constexpr std::array semantics_modifiers{Modifier::Weak,    Modifier::Volatile, Modifier::Relaxed,
                                         Modifier::Acquire, Modifier::Release,  Modifier::AcqRel};
constexpr std::array rounding_modifiers{Modifier::Rn, Modifier::Rz, Modifier::Rm, Modifier::Rp};

template <typename Enum>
std::optional<Enum> value_named_by(Modifier modifier, std::span<const Modifier> names, Enum first) {
  const auto found = std::ranges::find(names, modifier);
  if (found == names.end()) {
    return std::nullopt;
  }
  return static_cast<Enum>(static_cast<std::ptrdiff_t>(first) + (found - names.begin()));
}

/// The floating-point types that only conversions and matrix instructions name.
std::optional<ElementType> narrow_float_named_by(Modifier modifier) {
  using enum Modifier;
  if (is_among(modifier, {E4M3, E4M3x2, E4M3x4})) {
    return ElementType::E4M3;
  }
  if (is_among(modifier, {E5M2, E5M2x2, E5M2x4})) {
    return ElementType::E5M2;
  }
  return modifier == TF32 ? std::optional(ElementType::F32) : std::nullopt;
}

Comparison comparison_named_by(Modifier modifier) {
  using enum Modifier;
  if (is_among(modifier, {Eq, Ne, Equ, Neu})) {
    return Comparison::Equal;
  }
  if (is_among(modifier, {Lt, Ge, Ltu, Geu, Lo, Hs})) {
    return Comparison::Less;
  }
  if (is_among(modifier, {Gt, Le, Gtu, Leu, Hi, Ls})) {
    return Comparison::Greater;
  }
  if (modifier == Num) {
    return Comparison::IsNumber;
  }
  return modifier == Nan ? Comparison::IsNan : Comparison::None;
}

Proxy proxy_of(const Operation& operation) {
  if (!operation.is_proxy_fence()) {
    const bool is_bulk_copy = operation.is(Opcode::Cp) && operation.has(Modifier::Bulk);
    const bool is_async = is_bulk_copy || operation.has(Modifier::MmaAsync) ||
                          operation.is(Opcode::Tcgen05, Opcode::Clusterlaunchcontrol);
    return is_async ? Proxy::Async : Proxy::Generic;
  }
  if (operation.has(Modifier::Async)) {
    return Proxy::Async;
  }
  return operation.has(Modifier::Alias) ? Proxy::Alias : Proxy::TensorMap;
}

/// A form whose effects differ from those of its opcode's usual form.
struct FormRow {
  Opcode opcode;
  Modifier modifier;
  Category category;
};

constexpr auto form_rows = std::to_array<FormRow>({
    {Opcode::St, Modifier::Bulk, Category::Fill},
    {Opcode::Tcgen05, Modifier::Ld, Category::MatrixLoad},
    {Opcode::Tcgen05, Modifier::St, Category::MatrixStore},
    {Opcode::Tcgen05, Modifier::Mma, Category::Matrix},
    {Opcode::Tcgen05, Modifier::Cp, Category::AsyncCopy},
    {Opcode::Wmma, Modifier::Load, Category::MatrixLoad},
    {Opcode::Wmma, Modifier::Store, Category::MatrixStore},
});

Category category_of_form(const Operation& operation) {
  const auto* row = std::ranges::find_if(form_rows, [&](const FormRow& form) {
    return operation.is(form.opcode) && operation.has(form.modifier);
  });
  return row != form_rows.end() ? row->category : category_of(operation.opcode);
}

}  // namespace

bool Operation::is_strong() const {
  return is(Category::Atomic) || is(Opcode::Sured) || semantics != Semantics::Weak ||
         has(Modifier::Cv);
}

bool Operation::multiplies_matrices() const {
  return is(Opcode::Mma) || has(Modifier::Mma) || has(Modifier::MmaAsync);
}

bool Operation::names_only(Type type, std::initializer_list<Modifier> allowed) const {
  return has(type) && std::ranges::all_of(modifiers, [&](Modifier modifier) {
           return type_named_by(modifier) == type || is_among(modifier, allowed) ||
                  std::ranges::count(rounding_modifiers, modifier) != 0;
         });
}

void Operation::add_element_type(std::optional<ElementType> type) {
  if (element_type_count_ < element_types_.size()) {
    element_types_.at(element_type_count_++) = type;
  }
}

void Operation::add_modifier(Modifier modifier) {
  if (const auto named = space_named_by(modifier)) {
    space = space_bits_ == 0 ? *named : space;
    space_bits_ |= static_cast<std::uint8_t>(bit(*named));
    reaches_cluster = reaches_cluster || modifier == Modifier::SharedCluster;
  } else if (const auto scope = value_named_by(modifier, scope_modifiers, MemoryScope::Cta)) {
    memory_scope = *scope;
  } else if (const auto stated = value_named_by(modifier, semantics_modifiers, Semantics::Weak)) {
    semantics = *stated;
  } else if (const auto mode =
                 value_named_by(modifier, rounding_modifiers, Rounding::NearestEven)) {
    rounding = mode;
  }
}

Operation decode_operation(std::string_view mnemonic, std::span<const std::string_view> words) {
  Operation operation;
  operation.opcode = parse_opcode(mnemonic);
  operation.modifiers.reserve(words.size());
  bool has_named_type = false;
  for (const std::string_view word : words) {
    Modifier modifier = parse_modifier(word);
    if (modifier == Modifier::Shape && operation.has(modifier)) {
      modifier = Modifier::Unknown;  // No instruction has two shapes.
    }
    operation.modifiers.push_back(modifier);
    operation.modifier_bits_.set(static_cast<std::size_t>(modifier));
    if (const std::size_t colons = word.find("::"); colons != std::string_view::npos) {
      operation.modifier_bits_.set(
          static_cast<std::size_t>(parse_modifier(word.substr(0, colons))));
    }
    if (const auto type = type_named_by(modifier)) {
      operation.first_type = has_named_type ? operation.first_type : type;
      operation.last_type = type;
      operation.type_bits_ |= Operation::bit(*type);
      operation.add_element_type(element_type_of(*type));
      has_named_type = true;
    } else if (const auto narrow = narrow_float_named_by(modifier)) {
      operation.add_element_type(narrow);
      has_named_type = has_named_type || narrow != ElementType::F32;
    } else if (modifier == Modifier::Shape) {
      operation.shape = *parse_shape(word);
    } else {
      operation.add_modifier(modifier);
    }
  }
  operation.category = category_of_form(operation);
  operation.proxy = proxy_of(operation);
  if (operation.is(Opcode::Setp, Opcode::Set) && !words.empty()) {
    operation.comparison = comparison_named_by(operation.modifiers.front());
  }
  return operation;
}

}  // namespace ptxstep::ptx
