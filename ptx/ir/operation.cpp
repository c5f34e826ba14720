#include "ptx/ir/operation.hpp"

#include <algorithm>
#include <array>

#include "base/enum_names.hpp"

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

bool is_fp8(std::string_view word) { return word.starts_with("e4m3") || word.starts_with("e5m2"); }

}  // namespace

bool Operation::is_strong() const {
  return is(Category::Atomic) || semantics != Semantics::Weak || has(Modifier::Cv);
}

bool Operation::multiplies_matrices() const {
  return is(Opcode::Mma) || has(Modifier::Mma) || has(Modifier::MmaAsync);
}

void Operation::add_modifier(std::string_view word) {
  if (const auto named = parse_space(word)) {
    space = space_bits_ == 0 ? *named : space;
    space_bits_ |= bit(*named);
    reaches_cluster = reaches_cluster || word == "shared::cluster";
  } else if (const auto modifier = parse_modifier(word)) {
    modifier_bits_ |= bit(*modifier);
  } else if (const auto scope = scope_spellings.parse(word)) {
    memory_scope = *scope;
  } else if (const auto stated = semantics_spellings.parse(word)) {
    semantics = *stated;
  } else if (const auto mode = rounding_spellings.parse(word)) {
    rounding = mode;
  }
}

Operation decode_operation(std::string_view mnemonic, std::span<const std::string_view> modifiers) {
  Operation operation;
  operation.opcode = parse_opcode(mnemonic);
  operation.category = category_of(operation.opcode);
  bool has_named_type = false;
  for (const std::string_view word : modifiers) {
    if (const auto type = parse_type(word)) {
      operation.first_type = has_named_type ? operation.first_type : type;
      operation.last_type = type;
      operation.type_bits_ |= Operation::bit(*type);
      has_named_type = true;
    } else {
      has_named_type = has_named_type || is_fp8(word);
      operation.add_modifier(word);
    }
  }
  if (operation.is(Opcode::Wmma) && operation.has(Modifier::Load)) {
    operation.category = Category::MatrixLoad;
  } else if (operation.is(Opcode::Wmma) && operation.has(Modifier::Store)) {
    operation.category = Category::MatrixStore;
  }
  return operation;
}

}  // namespace ptxstep::ptx
