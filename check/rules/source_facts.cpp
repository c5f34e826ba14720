#include "check/rules/source_facts.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/text.hpp"
#include "check/core/extents.hpp"
#include "check/rules/source_words.hpp"
#include "check/rules/type_paths.hpp"

namespace ptxstep::ptx {
namespace {

/// What is known of the value in a register.
struct TypedValue {
  enum class Kind : std::uint8_t { Unknown, Signed, Address, Frame };

  Kind kind = Kind::Unknown;
  TypedObject object{};  ///< What an address points to. For a frame, only its symbol is set.
};

class TypeFlow {
 public:
  TypeFlow(const Definitions& definitions, const SourceLines& lines)
      : definitions_(definitions),
        kernel_(definitions.kernel),
        info_(*kernel_.debug_info),
        lines_(lines) {
    for (const auto& [function, variable] : info_.variables) {
      if (variable.name.starts_with(type_marker_prefix)) {
        markers_.emplace(variable.name.substr(type_marker_prefix.size()), &variable);
      } else if (!variable.symbol.empty()) {
        in_memory_.emplace(variable.symbol, &variable);
      }
    }
    for (const InstructionUses& uses : kernel_.uses) {
      for (const RegisterUse& read : uses.reads) {
        readers_.emplace(read.slot, &uses);
      }
    }
  }

  std::map<const InstructionUses*, SourceFacts> run() {
    std::map<std::uint32_t, const LoweredFunction*> by_entry;
    for (const auto& [address, function] : kernel_.functions) {
      by_entry[function.entry] = &function;
    }
    for (const InstructionUses& uses : kernel_.uses) {
      if (const auto entered = by_entry.find(uses.first_op);
          entered != by_entry.end() && uses.end_op != 0) {
        enter(*entered->second);
      }
      if (uses.writes.size() == 1) {
        follow(uses);
      }
    }
    return std::move(facts_);
  }

 private:
  using Kind = TypedValue::Kind;

  void enter(const LoweredFunction& function) {
    in_registers_.clear();
    const auto [first, last] = info_.variables.equal_range(function.name);
    for (const auto& [name, variable] : std::ranges::subrange(first, last)) {
      if (variable.name.starts_with(type_marker_prefix)) {
        continue;
      }
      for (const std::string& held_in : variable.registers) {
        in_registers_[held_in].push_back(&variable);
      }
    }
  }

  const DebugType& type_of(const TypedObject& object) const { return info_.types[object.type]; }

  TypedValue value_of(const TypedObject& object) const {
    const DebugType& type = type_of(object);
    if (type.kind == DebugType::Kind::Pointer) {
      return {Kind::Address, {type.element, object.name}};
    }
    const bool is_promoted = type.kind == DebugType::Kind::Unsigned && type.size < 4;
    return {type.kind == DebugType::Kind::Signed || is_promoted ? Kind::Signed : Kind::Unknown};
  }

  /// A cast leaves variables of two types in one register. The instruction's line then has to name
  /// variables of only one of them. Null if it does not.
  const DebugVariable* variable_meant(std::vector<const DebugVariable*> variables,
                                      const InstructionUses& uses) const {
    const auto is_of_one_type = [&] {
      return std::ranges::adjacent_find(variables, std::not_equal_to{}, &DebugVariable::type) ==
             variables.end();
    };
    if (!is_of_one_type()) {
      const SourceWords words = words_at(uses);
      std::erase_if(variables, [&](const DebugVariable* each) { return !words.has(each->name); });
    }
    return !variables.empty() && is_of_one_type() ? variables.front() : nullptr;
  }

  TypedValue value_in(const RegisterUse& use, const InstructionUses& uses) const {
    if (const auto named = in_registers_.find(use.name); named != in_registers_.end()) {
      const DebugVariable* variable = variable_meant(named->second, uses);
      return variable != nullptr ? value_of({variable->type, variable->name}) : TypedValue{};
    }
    const auto found = values_.find(use.slot);
    return found != values_.end() ? found->second : TypedValue{};
  }

  /// The largest variable that holds that byte of a PTX variable.
  const DebugVariable* variable_at(const std::string& symbol, std::uint64_t offset) const {
    const DebugVariable* found = nullptr;
    const auto [first, last] = in_memory_.equal_range(symbol);
    for (const auto& [name, variable] : std::ranges::subrange(first, last)) {
      const std::uint64_t size = info_.types[variable->type].size;
      if (offset - variable->offset < size &&
          (found == nullptr || size > info_.types[found->type].size)) {
        found = variable;
      }
    }
    return found;
  }

  TypedValue address_of(const VariableUse& used) const {
    if (const DebugVariable* variable = variable_at(used.name, 0)) {
      return {Kind::Address, {variable->type, variable->name}};
    }
    const auto [first, last] = markers_.equal_range(plain_variable_name(used.name));
    std::set<DebugTypeId> types;
    for (const auto& [name, marker] : std::ranges::subrange(first, last)) {
      if (const DebugTypeId type = info_.types[marker->type].element;
          info_.types[type].size == used.size) {
        types.insert(type);
      }
    }
    return types.size() == 1 ? TypedValue{Kind::Address, {*types.begin(), first->first}}
                             : TypedValue{};
  }

  SourceWords words_at(const InstructionUses& uses) const {
    const Origin& origin = definitions_.origin_of(uses);
    const auto file = kernel_.source_files.find(origin.file);
    return SourceWords(
        lines_ && file != kernel_.source_files.end() ? lines_(file->second, origin.line) : "");
  }

  SourceArray array_of(const TypedObject& object) const {
    const DebugType* element = &type_of(object);
    for (int depth = 0; element->kind == DebugType::Kind::Array && depth < 8; ++depth) {
      element = &info_.types[element->element];
    }
    return {object.name, type_of(object).size,
            element->members.empty() ? static_cast<std::uint32_t>(element->size) : 0};
  }

  bool is_named_array(const Subobject& part, const InstructionUses& uses) const {
    return type_of(part).kind == DebugType::Kind::Array && !part.member.empty() &&
           words_at(uses).has(part.member);
  }

  void follow(const InstructionUses& uses) {
    const RegisterUse& result = uses.writes.front();
    const TypedValue value = result_of(uses);
    if (definitions_.only_writer_of(result.slot) == nullptr) {
      return;
    }
    values_[result.slot] = value;
    const auto named = in_registers_.find(result.name);
    const DebugVariable* variable =
        named != in_registers_.end() ? variable_meant(named->second, uses) : nullptr;
    if (variable != nullptr && variable->registers.size() <= 2 &&
        info_.types[variable->type].kind == DebugType::Kind::Pointer &&
        uses.is(Category::Compute, Category::Placement) && !uses.variable &&
        !facts_.contains(&uses)) {
      SourceArray pointer = array_of(value_in(result, uses).object);
      pointer.size = 0;
      facts_[&uses].array = pointer;
    }
  }

  TypedValue result_of(const InstructionUses& uses) {
    if (uses.is(Category::Load)) {
      return loaded_by(uses);
    }
    if (uses.variable) {
      if (uses.variable->space == Space::Local) {
        return {Kind::Frame, {0, uses.variable->name}};
      }
      return address_of(*uses.variable);
    }
    if (uses.reads.empty() || !uses.first_type || is_float(*uses.first_type)) {
      return {};
    }
    TypedValue first = value_in(uses.reads.front(), uses);
    const bool is_pointer = first.kind == Kind::Address || first.kind == Kind::Frame;
    if (uses.reads.size() == 1 &&
        (uses.is(Opcode::Mov, Opcode::Cvta) || (uses.is(Opcode::Cvt) && is_pointer))) {
      return first;
    }
    if (is_pointer) {
      return uses.is(Opcode::Add, Opcode::Or) ? step_from(uses, first) : TypedValue{};
    }
    return integer_from(uses);
  }

  TypedValue loaded_by(const InstructionUses& uses) const {
    TypedValue base = uses.reads.empty() ? TypedValue{} : value_in(uses.reads.front(), uses);
    std::uint64_t offset = uses.address ? uses.address->displacement : 0;
    if (uses.variable || base.kind == Kind::Frame) {
      const DebugVariable* variable =
          variable_at(uses.variable ? uses.variable->name : base.object.name, offset);
      if (variable == nullptr) {
        return {};
      }
      base = {Kind::Address, {variable->type, variable->name}};
      offset -= variable->offset;
    }
    if (base.kind != Kind::Address || !uses.first_type) {
      return {};
    }
    const Subobject leaf = path_to(info_, base.object, offset).back();
    return type_of(leaf).size == width_of(*uses.first_type) ? value_of(leaf) : TypedValue{};
  }

  TypedValue step_from(const InstructionUses& uses, const TypedValue& base) {
    if (uses.reads.size() == 2) {
      return base.kind == Kind::Address ? index_into(uses, base.object) : TypedValue{};
    }
    const std::uint64_t offset = uses.constants.empty() ? 0 : uses.constants.front().bits;
    if (base.kind == Kind::Frame) {
      const DebugVariable* variable = variable_at(base.object.name, offset);
      if (variable == nullptr || variable->offset != offset) {
        return {};
      }
      const TypedObject object{variable->type, variable->name};
      facts_[&uses].array = array_of(object);
      return {Kind::Address, object};
    }
    const std::uint64_t size = type_of(base.object).size;
    if (size == 0 || offset % size == 0) {
      return base;
    }
    const std::vector<Subobject> path = path_to(info_, base.object, offset % size);
    const auto part = std::ranges::find(path, offset % size, &Subobject::begin);
    if (part == path.end()) {
      return {};
    }
    if (is_named_array(*part, uses)) {
      facts_[&uses].array = array_of(*part);
    }
    return {Kind::Address, *part};
  }

  /// What an index was multiplied by.
  std::uint64_t scale_of(const RegisterUse& index) const {
    const InstructionUses* writer = definitions_.only_writer_of(index.slot);
    if (writer == nullptr || writer->constants.size() != 1 ||
        !writer->is(Opcode::Shl, Opcode::Mul)) {
      return 1;
    }
    const std::uint64_t constant = writer->constants.front().bits;
    return writer->is(Opcode::Mul) ? constant : std::uint64_t{1} << constant % 64;
  }

  /// A first member needs no instruction to reach it, so the scale has to show what is indexed.
  TypedValue index_into(const InstructionUses& uses, const TypedObject& base) {
    const std::uint64_t scale = scale_of(uses.reads.back());
    const std::vector<Subobject> path = path_to(info_, base, 0);
    const auto element =
        std::ranges::find(path, scale, [&](const Subobject& part) { return type_of(part).size; });
    if (element == path.end()) {
      return {};
    }
    // A cast of the whole struct, indexed like its first member, makes the same instructions.
    if (element != path.begin() && is_named_array(*std::prev(element), uses) &&
        words_at(uses).subscripts(std::prev(element)->member) && !words_at(uses).casts_pointer()) {
      SourceArray array = array_of(*std::prev(element));
      array.is_indexed = true;
      facts_[&uses].array = array;
    }
    return {Kind::Address, *element};
  }

  /// Whether the value, perhaps after more arithmetic, is widened as only a signed one would be.
  bool is_sign_extended(Slot slot, int depth) const {
    const auto [first, last] = readers_.equal_range(slot);
    return depth < 4 &&
           std::any_of(
               first, last,
               [&](const auto& entry) {
                 const InstructionUses& reader = *entry.second;
                 if (reader.is(Opcode::Cvt)) {
                   return reader.first_type == Type::S64 && reader.last_type == Type::S32;
                 }
                 return reader.is(Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Mov) &&
                        reader.writes.size() == 1 &&
                        is_sign_extended(reader.writes.front().slot, depth + 1);
               });
  }

  /// The operands' types are known, but not a constant's, nor whether one was cast.
  bool is_surely_signed(const InstructionUses& uses) const {
    const SourceWords words = words_at(uses);
    const auto is_plain_literal = [&](const ConstantUse& constant) {
      const std::int64_t value = constant.type == Type::S32
                                     ? static_cast<std::int32_t>(constant.bits)
                                     : static_cast<std::int64_t>(constant.bits);
      return value == 1 || words.has(without(std::to_string(value), "-"));
    };
    // A typedef, a template's parameter or a macro may hide an unsigned type.
    const auto is_no_type = [&](std::string_view name) {
      const std::string mangled = fmt::format("{}{}", name.size(), name);
      const auto is_its_function = [&](const auto& each) {
        return each.second.name == name || contains(each.second.name, mangled);
      };
      const auto is_its_variable = [&](const auto& each) { return each.second.name == name; };
      return std::ranges::any_of(kernel_.functions, is_its_function) ||
             std::ranges::any_of(info_.variables, is_its_variable);
    };
    return !words.may_be_unsigned() && !definitions_.origin_of(uses).in_toolkit &&
           ((!words.is_empty() && std::ranges::all_of(uses.constants, is_plain_literal) &&
             std::ranges::all_of(words.possible_casts(), is_no_type)) ||
            is_sign_extended(uses.writes.front().slot, 0));
  }

  TypedValue integer_from(const InstructionUses& uses) {
    const bool has_signed_type = is_signed(*uses.first_type);
    const bool has_signed_operands = std::ranges::all_of(uses.reads, [&](const RegisterUse& use) {
      return value_in(use, uses).kind == Kind::Signed;
    });
    // These name signed types whatever the source's are.
    if (uses.is(Opcode::Add, Opcode::Sub, Opcode::Neg, Opcode::Mul, Opcode::Mad)) {
      const bool is_plain =
          uses.names_only(Type::S32, {Modifier::Lo}) || uses.names_only(Type::S64, {Modifier::Lo});
      if (!is_plain || !has_signed_operands || !is_surely_signed(uses)) {
        return {};
      }
      facts_[&uses].is_signed_arithmetic = true;
    } else if (uses.is(Opcode::Div, Opcode::Rem) && has_signed_type && !uses.has(Type::S16)) {
      facts_[&uses].is_signed_arithmetic = true;
    } else if (uses.is(Opcode::Cvt) && uses.last_type == Type::U16) {
      return {uses.first_type == Type::U32 ? Kind::Signed : Kind::Unknown};
    }
    return {has_signed_type ? Kind::Signed : Kind::Unknown};
  }

  const Definitions& definitions_;
  const LoweredKernel& kernel_;
  const DebugInfo& info_;
  const SourceLines& lines_;
  std::multimap<std::string, const DebugVariable*> in_memory_;  ///< By symbol.
  /// Those of the current function, by register.
  std::map<std::string, std::vector<const DebugVariable*>> in_registers_;
  std::multimap<std::string, const DebugVariable*> markers_;  ///< By their variables' names.
  std::multimap<Slot, const InstructionUses*> readers_;
  std::map<Slot, TypedValue> values_;
  std::map<const InstructionUses*, SourceFacts> facts_;
};

}  // namespace

std::map<const InstructionUses*, SourceFacts> find_source_facts(const Definitions& definitions,
                                                                const SourceLines& lines) {
  if (!definitions.kernel.debug_info) {
    return {};
  }
  return TypeFlow(definitions, lines).run();
}

}  // namespace ptxstep::ptx
