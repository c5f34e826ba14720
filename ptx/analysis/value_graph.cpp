#include "ptx/analysis/value_graph.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/analysis/type_evidence.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

/// Bounds the work that a module of many calls can cause.
constexpr std::size_t max_visited_instructions = 2'000'000;
constexpr int deepest_call = 12;

/// A parameter slot or stack slot whose address is known.
struct Cell {
  std::uint32_t object = 0;  // Zero for the kernel's parameters.
  std::uint64_t offset = 0;

  friend auto operator<=>(const Cell&, const Cell&) = default;
};

/// One call of a function. Each call has its own values, so the analysis is context-sensitive.
struct Activation {
  const Body* body = nullptr;
  int depth = 0;
  std::map<Symbol, ValueId> registers;
  std::map<const Variable*, Cell> objects;
};

class GraphBuilder {
 public:
  explicit GraphBuilder(const Module& module) : module_(module) {}

  ValueGraph build(const Function& kernel, int architecture) {
    Activation activation{&body_of(kernel)};
    const auto offsets = parameter_offsets(module_, kernel, architecture);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const Variable& parameter = kernel.parameters[i];
      activation.objects[declared_in(activation, parameter)] = {0, offsets[i]};
      parameter_bytes_ = offsets[i] + parameter.size;
      if (!parameter.is_array && parameter.vector_width == 1) {
        graph_.fields[offsets[i]] = {cell_value({0, offsets[i]}), parameter.type,
                                     parameter.is_pointer};
      }
    }
    visit_all(activation);
    return std::move(graph_);
  }

 private:
  /// One instruction in one activation.
  struct Step {
    Activation& activation;
    const Instruction& instruction;
    Type type = Type::B32;  // The last type that the instruction names.
  };

  const Body& body_of(const Function& function) {
    const auto [entry, is_new] = bodies_.try_emplace(&function);
    if (is_new) {
      entry->second = parse_body(module_, function);
    }
    return entry->second;
  }

  static const Variable* declared_in(const Activation& activation, const Variable& parameter) {
    return &activation.body->scopes[0].variables.at(parameter.name);
  }

  ValueId new_value() { return graph_.value_count++; }

  template <typename Key>
  ValueId value_in(std::map<Key, ValueId>& values, const Key& key) {
    const auto [entry, is_new] = values.try_emplace(key);
    entry->second = is_new ? new_value() : entry->second;
    return entry->second;
  }

  ValueId cell_value(const Cell& cell) { return value_in(cells_, cell); }

  /// Returns the value for a register or a module variable's address, or else a fresh value.
  ValueId value_of(const Step& step, const Operand& operand) {
    if (const auto symbol = register_of(*step.activation.body, step.instruction, operand)) {
      return value_in(step.activation.registers, *symbol);
    }
    const Variable* variable = module_.find_variable(operand.name);
    if (variable != nullptr &&
        (variable->space == Space::Global || variable->space == Space::Constant)) {
      return value_in(graph_.variable_addresses, variable);
    }
    return new_value();
  }

  std::vector<ValueId> values_of(const Step& step, const Operand& operand) {
    if (operand.kind != Operand::Kind::Vector && operand.kind != Operand::Kind::Pair) {
      return {value_of(step, operand)};
    }
    std::vector<ValueId> values;
    values.reserve(operand.items.size());
    for (const Operand& item : operand.items) {
      values.push_back(value_of(step, item));
    }
    return values;
  }

  /// Where an operand points, if that is known.
  std::optional<Cell> cell_at(const Step& step, const Operand& operand) {
    const auto symbol = step.activation.body->find_symbol(step.instruction.scope, operand.name);
    const Space space = symbol ? symbol->variable->space : Space::Generic;
    Cell cell;
    if (space == Space::Parameter || space == Space::Local) {
      cell = step.activation.objects.try_emplace(symbol->variable, Cell{++object_count_, 0})
                 .first->second;
    } else if (const auto found = cell_pointers_.find(value_of(step, operand));
               found != cell_pointers_.end()) {
      cell = found->second;
    } else {
      return std::nullopt;
    }
    cell.offset += operand.value;
    return cell;
  }

  void copy(ValueId from, ValueId to) {
    graph_.copies.push_back({from, to});
    if (const auto found = cell_pointers_.find(from); found != cell_pointers_.end()) {
      cell_pointers_[to] = found->second;
    }
  }

  void visit_all(Activation& activation) {
    for (const Instruction& instruction : activation.body->instructions) {
      Step step{activation, instruction};
      step.type = instruction.last_type.value_or(step.type);
      ++visited_;
      visit(step);
    }
  }

  void visit(const Step& step) {
    const Instruction& instruction = step.instruction;
    const std::vector<Operand>& operands = instruction.operands;
    graph_.has_other_reads |= instruction.is(Category::AsyncCopy, Category::Multimem) ||
                              instruction.is(Opcode::Wmma, Opcode::Tex);
    if (instruction.is(Category::Call)) {
      visit_call(step);
    } else if (operands.size() < 2) {
      return;
    } else if (instruction.is(Category::Load)) {
      visit_access(step, operands[1], operands[0], false);
    } else if (instruction.is(Category::Store, Category::Atomic) && !has_destination(instruction)) {
      visit_access(step, operands[0], operands[1], true);
    } else if (instruction.is(Category::Atomic) && operands.size() > 2) {
      visit_access(step, operands[1], operands[2], true);
    } else if (instruction.is(Category::AsyncCopy) && instruction.has(Space::Global)) {
      const bool is_store = step.instruction.has(Modifier::BulkGroup);
      graph_.known_pointers.push_back(value_of(step, operands[is_store ? 0 : 1]));
    } else {
      visit_movement(step);
      visit_address_arithmetic(step);
      for (const OperandEvidence& evidence : type_evidence(step.instruction)) {
        for (const ValueId value : values_of(step, operands[evidence.operand])) {
          graph_.uses.push_back({value, evidence.type, evidence.is_weak});
        }
      }
    }
  }

  void visit_access(const Step& step, const Operand& address, const Operand& data, bool is_store) {
    const Instruction& instruction = step.instruction;
    const std::vector<ValueId> values = values_of(step, data);
    if (const auto element = element_type_of(step.type); element && is_float(step.type)) {
      for (const ValueId value : values) {
        graph_.uses.push_back({value, *element});
      }
    }
    if (auto cell = cell_at(step, address)) {
      for (const ValueId value : values) {
        move_through_cell(*cell, value, step.type, is_store);
        cell->offset += width_of(step.type);
      }
      return;
    }
    if (!is_among(instruction.space, {Space::Shared, Space::Parameter, Space::Local})) {
      const bool is_atomic = instruction.is(Category::Atomic);
      graph_.accesses.push_back({value_of(step, address), step.type, values,
                                 is_atomic && type_class(step.type) != TypeClass::Bits,
                                 is_atomic || !is_store});
    } else if (!address.name.empty() && !instruction.has(Space::Local)) {
      visit_shared_access(step, address, values);
    }
  }

  /// Data often passes through shared memory on its way to arithmetic, so all accesses of one width
  /// to one shared variable count as one value.
  void visit_shared_access(const Step& step, const Operand& address,
                           const std::vector<ValueId>& values) {
    if (const Variable* variable = shared_variable_at(step, address)) {
      const ValueId contents = value_in(shared_contents_, std::pair(variable, width_of(step.type)));
      for (const ValueId value : values) {
        graph_.aliases.push_back({value, contents});
      }
    }
  }

  /// Dynamic shared memory is left out: programs carve it into arrays of many types.
  const Variable* shared_variable_at(const Step& step, const Operand& operand) {
    const auto symbol = step.activation.body->find_symbol(step.instruction.scope, operand.name);
    const Variable* variable = symbol ? symbol->variable : module_.find_variable(operand.name);
    if (variable == nullptr || variable->space != Space::Register) {
      const bool is_static =
          variable != nullptr && variable->space == Space::Shared && variable->size != 0;
      return is_static ? variable : nullptr;
    }
    const auto found = shared_pointers_.find(value_of(step, operand));
    return found == shared_pointers_.end() ? nullptr : found->second;
  }

  void move_through_cell(const Cell& cell, ValueId value, Type type, bool is_store) {
    const ValueId held = cell_value(cell);
    if (is_store) {
      copy(value, held);
      return;
    }
    copy(held, value);
    if (cell.object == 0 && fits_within(cell.offset, width_of(type), parameter_bytes_)) {
      const auto offset = static_cast<std::uint32_t>(cell.offset);
      Type& known = graph_.fields.try_emplace(offset, held, type).first->second.type;
      // A load's type is better evidence than the declaration, where every integer is unsigned.
      known =
          width_of(type) == width_of(known) && type_class(type) != TypeClass::Bits ? type : known;
    }
  }

  void visit_movement(const Step& step) {
    const Opcode opcode = step.instruction.opcode;
    const std::vector<Operand>& operands = step.instruction.operands;
    const bool selects = (opcode == Opcode::Selp || opcode == Opcode::Slct) && operands.size() > 2;
    if (opcode != Opcode::Mov && opcode != Opcode::Cvta && opcode != Opcode::Shfl && !selects) {
      return;
    }
    std::vector<ValueId> results = values_of(step, operands[0]);
    results.resize(opcode == Opcode::Shfl ? std::min<std::size_t>(results.size(), 1)
                                          : results.size());
    const std::vector<ValueId> sources = values_of(step, operands[1]);
    if (results.empty() || sources.empty()) {
      return;
    }
    if (results.size() > 1 || sources.size() > 1) {
      const bool packs = results.size() == 1;
      const std::vector<ValueId>& parts = packs ? sources : results;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        graph_.parts.push_back({parts[i], packs ? results[0] : sources[0], i});
      }
      return;
    }
    copy(sources[0], results[0]);
    if (selects) {
      copy(value_of(step, operands[2]), results[0]);
    } else if (const auto cell = cell_at(step, operands[1])) {
      cell_pointers_[results[0]] = *cell;
    }
    if (opcode == Opcode::Cvta && step.instruction.has(Space::Global)) {
      graph_.known_pointers.push_back(sources[0]);
    }
  }

  void visit_address_arithmetic(const Step& step) {
    const Opcode opcode = step.instruction.opcode;
    const std::vector<Operand>& operands = step.instruction.operands;
    if (is_float(step.type) || !has_destination(step.instruction)) {
      return;
    }
    const auto value = [&](std::size_t i) {
      return value_of(step, operands[std::min(i, operands.size() - 1)]);
    };
    if (opcode == Opcode::Mov || opcode == Opcode::Add || opcode == Opcode::Mad ||
        opcode == Opcode::Cvt || opcode == Opcode::Cvta) {
      for (std::size_t i = 1; i < operands.size(); ++i) {
        if (const Variable* variable = shared_variable_at(step, operands[i])) {
          shared_pointers_[value(0)] = variable;
        }
      }
    }
    if (opcode == Opcode::Mul || opcode == Opcode::Mad || opcode == Opcode::Shl ||
        opcode == Opcode::Div) {
      graph_.known_numbers.insert(graph_.known_numbers.end(), {value(1), value(2)});
    }
    if (opcode == Opcode::Mad) {
      graph_.offsets.push_back({value(3), value(0)});
    } else if (width_of(step.type) != 8 || operands.size() != 3) {
      return;
    } else if (operands[2].kind == Operand::Kind::Integer &&
               (opcode == Opcode::Add || opcode == Opcode::Or || opcode == Opcode::And)) {
      graph_.offsets.push_back({value(1), value(0)});
      if (auto cell = cell_at(step, operands[1]); cell && opcode != Opcode::And) {
        cell->offset += operands[2].value;
        cell_pointers_[value(0)] = *cell;
      }
    } else if (opcode == Opcode::Add) {
      graph_.sums.push_back({value(0), value(1), value(2)});
    } else if (opcode == Opcode::Sub) {
      graph_.differences.push_back({value(0), value(1), value(2)});
    }
  }

  void visit_call(const Step& step) {
    const std::vector<Operand>& operands = step.instruction.operands;
    const std::size_t at = has_destination(step.instruction) ? 1 : 0;
    const Function* callee =
        at < operands.size() ? module_.find_function(operands[at].name) : nullptr;
    if (callee == nullptr || !callee->is_defined() || step.activation.depth == deepest_call ||
        visited_ > max_visited_instructions) {
      // The driver's own functions, such as vprintf, are declared and not defined.
      graph_.has_other_reads |= callee == nullptr || callee->is_defined();
      return;
    }
    Activation called{&body_of(*callee), step.activation.depth + 1};
    const auto share = [&](const std::vector<Variable>& declared, const Operand& list) {
      for (std::size_t i = 0; i < std::min(declared.size(), list.items.size()); ++i) {
        if (const auto cell = cell_at(step, list.items[i])) {
          called.objects[declared_in(called, declared[i])] = *cell;
        }
      }
    };
    share(callee->results, operands[0]);
    if (at + 1 < operands.size()) {
      share(callee->parameters, operands[at + 1]);
    }
    visit_all(called);
  }

  const Module& module_;
  ValueGraph graph_;
  std::map<const Function*, Body> bodies_;
  std::map<Cell, ValueId> cells_;
  std::map<ValueId, Cell> cell_pointers_;
  std::map<ValueId, const Variable*> shared_pointers_;
  std::map<std::pair<const Variable*, std::uint32_t>, ValueId> shared_contents_;
  std::uint32_t object_count_ = 0;
  std::uint64_t parameter_bytes_ = 0;
  std::size_t visited_ = 0;
};

}  // namespace

ValueGraph build_value_graph(const Module& module, const Function& kernel, int architecture) {
  return GraphBuilder(module).build(kernel, architecture);
}

}  // namespace ptxstep::ptx
