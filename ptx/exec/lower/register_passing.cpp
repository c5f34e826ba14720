#include "ptx/exec/lower/register_passing.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

class RegisterPassing {
 public:
  RegisterPassing(const Module& module, const Function& function, Body& body,
                  std::deque<std::string>& names)
      : module_(module), function_(function), body_(body), names_(names) {}

  void rewrite() {
    const Instruction boundary{.text = function_.name, .line = function_.body_line};
    for (const auto* list : {&function_.parameters, &function_.results}) {
      for (const Variable& variable : *list) {
        if (variable.space == Space::Register) {
          declare_carrier(0, carrier_name(variable), variable);
        }
      }
    }
    std::vector<Instruction> original = std::exchange(body_.instructions, {});
    copy_own(Opcode::Ld, function_.parameters, boundary);
    body_.append_rewritten(std::move(original), [&](Instruction instruction) {
      if (instruction.is(Opcode::Ret)) {
        copy_own(Opcode::St, function_.results, instruction);
      }
      if (instruction.is(Opcode::Call)) {
        add_call(std::move(instruction));
      } else {
        body_.instructions.push_back(std::move(instruction));
      }
    });
    copy_own(Opcode::St, function_.results, boundary);
  }

 private:
  const Variable& declare_carrier(std::uint32_t scope, std::string name, const Variable& like) {
    Variable carrier = like;
    carrier.name = names_.emplace_back(std::move(name));
    carrier.space = Space::Parameter;
    carrier.name_count.reset();
    if (like.type == Type::Pred) {
      carrier.type = Type::B32;
      carrier.size = carrier.alignment = width_of(carrier.type);
    }
    return body_.scopes[scope].variables.emplace(carrier.name, carrier).first->second;
  }

  /// Returns a load or a store with the source location and the guard of `near`.
  static Instruction transfer(Opcode opcode, const Variable& carrier, const Operand& value,
                              const Instruction& near) {
    Instruction copy = near;
    std::vector<std::string_view> modifiers{"param", half_as_bits(carrier.type)};
    if (carrier.vector_width > 1) {
      modifiers.emplace_back(carrier.vector_width == 2 ? "v2" : "v4");
    }
    copy.set_form(name_of(opcode), std::move(modifiers));
    copy.operands = {{.kind = Operand::Kind::Address, .name = carrier.name}, value};
    if (opcode == Opcode::Ld) {
      std::swap(copy.operands[0], copy.operands[1]);
    }
    return copy;
  }

  /// Appends a transfer. No load or store takes a predicate, so one goes by way of a number.
  void add_transfer(std::vector<Instruction>& to, Opcode opcode, const Variable& carrier,
                    const Operand& value, const Instruction& near) {
    const auto symbol = register_of(body_, near, value);
    if (!symbol || symbol->variable->type != Type::Pred) {
      to.push_back(transfer(opcode, carrier, value, near));
      return;
    }
    const Operand number{.kind = Operand::Kind::Name, .name = "a predicate's value"};
    body_.scopes[0].variables.emplace(number.name, Variable{.name = number.name, .size = 4});
    Instruction conversion = near;
    if (opcode == Opcode::Ld) {
      conversion.set_form(name_of(Opcode::Setp), {name_of(Modifier::Ne), name_of(Type::B32)});
      conversion.operands = {value, number, {.value = 0}};
      to.insert(to.end(), {transfer(opcode, carrier, number, near), conversion});
    } else {
      conversion.set_form(name_of(Opcode::Selp), {name_of(Type::B32)});
      conversion.operands = {number, {.value = 1}, {.value = 0}, value};
      to.insert(to.end(), {conversion, transfer(opcode, carrier, number, near)});
    }
  }

  static std::string_view half_as_bits(Type type) {
    if (!is_float(type) || type == Type::F32 || type == Type::F64) {
      return name_of(type);
    }
    return width_of(type) == 2 ? "b16" : "b32";
  }

  void copy_own(Opcode opcode, const std::vector<Variable>& variables, const Instruction& near) {
    for (const Variable& variable : variables) {
      if (variable.space == Space::Register) {
        const Variable& carrier = body_.scopes[0].variables.at(carrier_name(variable));
        add_transfer(body_.instructions, opcode, carrier,
                     {.kind = Operand::Kind::Name, .name = variable.name}, near);
      }
    }
  }

  /// Returns a variable with the type of a register or a constant in a call's list, and nothing for
  /// any other operand.
  std::optional<Variable> passed_as(const Instruction& call, const Operand& item,
                                    const Variable* declared) const {
    if (const auto symbol = register_of(body_, call, item)) {
      return *symbol->variable;
    }
    if (!item.name.empty() && item.kind != Operand::Kind::Sink) {
      return std::nullopt;
    }
    Type type = item.kind == Operand::Kind::Float32 ? Type::F32 : Type::B64;
    type = declared != nullptr && !declared->is_array ? declared->type : type;
    return Variable{.type = type, .alignment = 8, .size = width_of(type)};
  }

  void add_call(Instruction call) {
    const auto callee = std::ranges::find(call.operands, Operand::Kind::Name, &Operand::kind);
    const Function* known =
        callee == call.operands.end() ? nullptr : module_.find_function(callee->name);
    std::vector<Instruction> loads;
    for (auto list = call.operands.begin(); list != call.operands.end(); ++list) {
      const bool holds_results = list < callee;
      for (std::size_t i = 0; i < list->items.size(); ++i) {
        const bool is_declared = known != nullptr && !holds_results && i < known->parameters.size();
        Operand& item = list->items[i];
        const auto like = passed_as(call, item, is_declared ? &known->parameters[i] : nullptr);
        if (!like) {
          continue;
        }
        const Variable& carrier =
            declare_carrier(call.scope, fmt::format("argument {}", names_.size()), *like);
        add_transfer(holds_results ? loads : body_.instructions,
                     holds_results ? Opcode::Ld : Opcode::St, carrier, item, call);
        item = {.kind = Operand::Kind::Name, .name = carrier.name};
      }
    }
    body_.instructions.push_back(std::move(call));
    body_.instructions.insert(body_.instructions.end(), loads.begin(), loads.end());
  }

  const Module& module_;
  const Function& function_;
  Body& body_;
  std::deque<std::string>& names_;
};

}  // namespace

void pass_registers_in_frames(const Module& module, const Function& function, Body& body,
                              std::deque<std::string>& names) {
  if (function.is_kernel && std::ranges::find(function.parameters, Space::Register,
                                              &Variable::space) != function.parameters.end()) {
    throw InputError("{}:{}: a kernel's parameters must be .param", module.file_name,
                     function.body_line);
  }
  RegisterPassing(module, function, body, names).rewrite();
}

std::string carrier_name(const Variable& declared) {
  return std::string(declared.name) + (declared.space == Space::Register ? " in its frame" : "");
}

}  // namespace ptxstep::ptx
