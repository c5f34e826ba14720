#include "ptx/exec/lower/array_elements.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

bool names_an_element(const Instruction& instruction) {
  return std::ranges::count(instruction.operands, Operand::Kind::Element, &Operand::kind) != 0;
}

class ElementSpeller {
 public:
  ElementSpeller(const Module& module, Body& body, std::deque<std::string>& names)
      : module_(module), body_(body), names_(names) {}

  /// An operand that cannot be rewritten is kept, and lowering refuses it if it is reachable.
  void add(Instruction instruction) {
    for (Operand& operand : instruction.operands) {
      if (operand.kind == Operand::Kind::Element && operand.items.size() == 1) {
        operand = plain_form(instruction, operand).value_or(operand);
      }
    }
    body_.instructions.push_back(std::move(instruction));
  }

 private:
  using Kind = Operand::Kind;

  std::optional<Operand> plain_form(const Instruction& instruction, const Operand& element) {
    const auto symbol = body_.find_symbol(instruction.scope, element.name);
    const Variable* array = symbol ? symbol->variable : module_.find_variable(element.name);
    if (array == nullptr || !array->is_array || array->space == Space::Register) {
      return std::nullopt;
    }
    const bool accesses = instruction.is(Category::Load, Category::Store);
    const Operand& index = element.items[0];
    // ptxas counts in scalars, even in an array of vectors or of rows.
    const std::uint64_t width = width_of(array->type);
    Operand plain{.kind = accesses ? Kind::Address : Kind::Name,
                  .name = element.name,
                  .value = index.value * width};
    if (index.kind == Kind::Integer) {
      return plain;
    }
    const auto index_register = register_of(body_, instruction, index);
    if (!accesses || index.kind != Kind::Name || !index_register) {
      return std::nullopt;
    }

    const Operand address = new_register(instruction.scope, element.name);
    const Operand start{.kind = Kind::Name, .name = element.name};
    if (instruction.space != Space::Generic) {
      add_step(instruction, Opcode::Mov, {"u64"}, {address, start});
    } else {
      add_step(instruction, Opcode::Cvta, {name_of(array->space), "u64"}, {address, start});
    }
    const bool is_long = width_of(index_register->variable->type) == 8;
    Operand bare_index = index;
    bare_index.value = 0;
    add_step(instruction, Opcode::Mad, {is_long ? "lo" : "wide", is_long ? "s64" : "s32"},
             {address, bare_index, {.value = width}, address});
    plain.name = address.name;
    return plain;
  }

  Operand new_register(std::uint32_t scope, std::string_view array) {
    const std::string_view name = names_.emplace_back(fmt::format("address in {}", array));
    body_.scopes[scope].variables.try_emplace(
        name, Variable{.name = name, .type = Type::B64, .alignment = 8, .size = 8});
    return {.kind = Kind::Name, .name = name};
  }

  /// Appends an instruction with the source location and the guard of `near`.
  void add_step(const Instruction& near, Opcode opcode, std::vector<std::string_view> modifiers,
                std::vector<Operand> operands) {
    Instruction& step = body_.instructions.emplace_back(near);
    step.set_form(name_of(opcode), std::move(modifiers));
    step.operands = std::move(operands);
  }

  const Module& module_;
  Body& body_;
  std::deque<std::string>& names_;
};

}  // namespace

void spell_out_array_elements(const Module& module, Body& body, std::deque<std::string>& names) {
  if (std::ranges::any_of(body.instructions, names_an_element)) {
    ElementSpeller speller(module, body, names);
    body.append_rewritten(std::exchange(body.instructions, {}),
                          [&](Instruction instruction) { speller.add(std::move(instruction)); });
  }
}

}  // namespace ptxstep::ptx
