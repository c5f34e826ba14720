#include "ptx/analysis/indirect_calls.hpp"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

/// A flow-insensitive data-flow graph of a function and all that it calls by name. It has a node
/// for each register and parameter, one for global memory, and one for local and shared memory.
class FunctionPointerFlow {
 public:
  FunctionPointerFlow(const Module& module, const Function& root,
                      const std::set<std::string_view>& tables)
      : module_(module), tables_(tables) {
    const Body& body = body_of(root);
    for (const Variable& parameter : root.parameters) {
      node_of(body, 0, parameter.name).is_from_host = true;
    }
    for (; !waiting_.empty(); waiting_.pop_front()) {
      for (const Instruction& instruction : waiting_.front()->instructions) {
        add_instruction(*waiting_.front(), instruction);
      }
    }
    propagate();
  }

  bool calls_stored_pointer() const {
    return std::ranges::any_of(calls_, [&](const Call& call) { return has_stored_target(call); });
  }

  bool stores_function_in_table() const {
    return std::ranges::any_of(stores_, [](const auto& store) {
      // A value loaded from a table may be plain data that lies beside the function pointers.
      return (store.first->facts & names_table) != 0 &&
             (store.second->facts & (is_function | is_loaded)) == is_function;
    });
  }

 private:
  // Bits of Node::facts, which say what a value may be.
  static constexpr unsigned is_function = 1U;       ///< A valid function address.
  static constexpr unsigned is_table = 2U;          ///< An address in one of the tables.
  static constexpr unsigned names_table = 4U;       ///< A table address that was never in memory.
  static constexpr unsigned is_loaded = 8U;         ///< Read from memory.
  static constexpr unsigned is_loaded_twice = 16U;  ///< Read via a loaded pointer, like a method.

  struct Node {
    unsigned facts = 0;
    bool is_from_host = false;
    bool is_load = false;
    std::vector<const Node*> copied_from;  ///< The nodes that this one may equal.
  };

  enum class EdgeKind : std::uint8_t { Direct, Scale, Store, Load };
  struct Edge {
    EdgeKind kind;
    const Node* from;
    Node* to;
  };

  struct Call {
    const Node* target;
    std::vector<std::uint64_t> argument_sizes;
  };

  const Body& body_of(const Function& function) {
    const auto [entry, is_new] = bodies_.try_emplace(&function);
    if (is_new) {
      entry->second = parse_body(module_, function);
      waiting_.push_back(&entry->second);
    }
    return entry->second;
  }

  Node& node_of(const Body& body, std::uint32_t scope, std::string_view name) {
    if (const auto symbol = body.find_symbol(scope, name)) {
      return symbols_[*symbol];
    }
    Node& constant = others_.emplace_back();
    if (module_.find_function(name) != nullptr) {
      constant.facts = is_function;
    } else if (tables_.contains(name)) {
      constant.facts = is_table | names_table;
    }
    return constant;
  }

  /// The nodes of an operand, or of each of its items.
  std::vector<Node*> nodes_of(const Body& body, const Instruction& instruction,
                              const Operand& operand) {
    if (!operand.name.empty() || operand.items.empty()) {
      return {&node_of(body, instruction.scope, operand.name)};
    }
    std::vector<Node*> nodes;
    nodes.reserve(operand.items.size());
    for (const Operand& item : operand.items) {
      nodes.push_back(&node_of(body, instruction.scope, item.name));
    }
    return nodes;
  }

  void connect(const Node& from, Node& to, bool is_copy) {
    edges_.push_back({EdgeKind::Direct, &from, &to});
    if (is_copy) {
      to.copied_from.push_back(&from);
    }
  }

  void add_instruction(const Body& body, const Instruction& instruction) {
    if (instruction.is(Category::Call)) {
      add_call(body, instruction);
    } else if (instruction.operands.size() < 2) {
      return;
    } else if (instruction.is(Category::Store)) {
      add_store(body, instruction);
    } else if (instruction.is(Category::Load)) {
      add_load(body, instruction);
    } else if (has_destination(instruction)) {
      add_computation(body, instruction);
    }
  }

  void add_computation(const Body& body, const Instruction& instruction) {
    const bool is_choice = instruction.is(Opcode::Selp, Opcode::Slct);
    const bool is_copy =
        is_choice || instruction.is(Opcode::Mov, Opcode::Cvt, Opcode::Cvta, Opcode::Shfl);
    const std::size_t end = std::min(instruction.operands.size(), is_choice ? 3 : SIZE_MAX);
    for (Node* to : nodes_of(body, instruction, instruction.operands[0])) {
      for (std::size_t i = 1; i < end; ++i) {
        for (const Node* from : nodes_of(body, instruction, instruction.operands[i])) {
          if (is_copy || instruction.is(Opcode::Add, Opcode::Sub)) {
            connect(*from, *to, is_copy);
          } else {
            edges_.push_back({EdgeKind::Scale, from, to});
          }
        }
      }
    }
  }

  /// Returns the memory nodes that an access may reach. A generic access may reach both.
  std::vector<Node*> memories_of(const Instruction& instruction) {
    switch (instruction.space) {
      case Space::Global:
        return {&global_};
      case Space::Local:
      case Space::Shared:
        return {&on_chip_};
      case Space::Constant:
        return {};
      default:
        return {&global_, &on_chip_};
    }
  }

  void add_store(const Body& body, const Instruction& instruction) {
    Node& address = node_of(body, instruction.scope, instruction.operands[0].name);
    for (const Node* value : nodes_of(body, instruction, instruction.operands[1])) {
      if (instruction.space == Space::Parameter) {
        connect(*value, address, true);
        continue;
      }
      stores_.emplace_back(&address, value);
      for (Node* memory : memories_of(instruction)) {
        edges_.push_back({EdgeKind::Store, value, memory});
      }
    }
  }

  void add_load(const Body& body, const Instruction& instruction) {
    const Operand& place = instruction.operands[1];
    const Node& address = node_of(body, instruction.scope, place.name);
    const auto symbol = body.find_symbol(instruction.scope, place.name);
    const bool is_one_parameter =
        symbol && symbol->variable->space == Space::Parameter && !symbol->variable->is_array;
    Node& value = others_.emplace_back();
    if (instruction.space == Space::Parameter) {
      // The fields of a struct are not told apart, so reading one is treated as a load from memory.
      value.is_load = !is_one_parameter;
      connect(address, value, is_one_parameter);
    } else {
      value.is_load = true;
      edges_.push_back({EdgeKind::Load, &address, &value});
      for (const Node* memory : memories_of(instruction)) {
        connect(*memory, value, false);
      }
    }
    for (Node* to : nodes_of(body, instruction, instruction.operands[0])) {
      connect(value, *to, true);
    }
  }

  void add_call(const Body& body, const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    const std::size_t at = has_destination(instruction) ? 1 : 0;
    if (at >= operands.size()) {
      return;
    }
    const bool has_arguments =
        at + 1 < operands.size() && operands[at + 1].kind == Operand::Kind::List;
    const std::span arguments = has_arguments ? operands[at + 1].items : std::span<const Operand>();
    const std::span results = at == 1 ? operands[0].items : std::span<const Operand>();
    if (!register_of(body, instruction, operands[at])) {
      const Function* callee = module_.find_function(operands[at].name);
      if (callee == nullptr || !callee->is_defined()) {
        return;
      }
      const Body& inner = body_of(*callee);
      for (std::size_t i = 0; i < std::min(arguments.size(), callee->parameters.size()); ++i) {
        connect(node_of(body, instruction.scope, arguments[i].name),
                node_of(inner, 0, callee->parameters[i].name), true);
      }
      for (std::size_t i = 0; i < std::min(results.size(), callee->results.size()); ++i) {
        connect(node_of(inner, 0, callee->results[i].name),
                node_of(body, instruction.scope, results[i].name), true);
      }
      return;
    }
    Call call{&node_of(body, instruction.scope, operands[at].name), {}};
    for (const Operand& argument : arguments) {
      const auto symbol = body.find_symbol(instruction.scope, argument.name);
      call.argument_sizes.push_back(symbol ? symbol->variable->size : 0);
    }
    calls_.push_back(std::move(call));
  }

  static unsigned facts_along(const Edge& edge) {
    const unsigned facts = edge.from->facts;
    switch (edge.kind) {
      case EdgeKind::Scale:
        // A loaded value that is scaled is an index, not a pointer to a vtable.
        return facts & ~(is_loaded | is_loaded_twice);
      case EdgeKind::Store:
        return facts & ~names_table;
      case EdgeKind::Load:
        return is_loaded | ((facts & is_loaded) != 0 ? is_loaded_twice : 0) |
               ((facts & is_table) != 0 ? is_function | is_table : 0);
      default:
        return facts;
    }
  }

  void propagate() {
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (const Edge& edge : edges_) {
        const unsigned facts = edge.to->facts | facts_along(edge);
        has_changed = std::exchange(edge.to->facts, facts) != facts || has_changed;
      }
    }
  }

  /// Whether some table has a function whose parameter sizes match the call's arguments.
  bool fits_a_table(const Call& call) const {
    const auto fits = [&](const AddressInitializer& word) {
      const Function* function = module_.find_function(word.symbol);
      return function != nullptr &&
             std::ranges::equal(function->parameters, call.argument_sizes, {}, &Variable::size);
    };
    return std::ranges::any_of(tables_, [&](std::string_view table) {
      return std::ranges::any_of(module_.find_variable(table)->addresses, fits);
    });
  }

  bool has_stored_target(const Call& call) const {
    // A virtual call is safe: vtable pointers are relocated like any pointer to a module variable.
    const unsigned harmless = is_function | (fits_a_table(call) ? is_loaded_twice : 0);
    std::set<const Node*> seen{call.target};
    for (std::vector pending{call.target}; !pending.empty();) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (node.is_from_host || (node.is_load && (node.facts & harmless) == 0)) {
        return true;
      }
      std::ranges::copy_if(node.copied_from, std::back_inserter(pending),
                           [&](const Node* source) { return seen.insert(source).second; });
    }
    return false;
  }

  const Module& module_;
  const std::set<std::string_view>& tables_;
  std::map<const Function*, Body> bodies_;
  std::deque<const Body*> waiting_;
  std::map<Symbol, Node> symbols_;
  std::deque<Node> others_;
  Node global_;
  Node on_chip_;  ///< Local and shared memory.
  std::vector<Edge> edges_;
  std::vector<Call> calls_;
  std::vector<std::pair<const Node*, const Node*>> stores_;  ///< The address, and the value.
};

bool is_overwritten_by_code(const Module& module, const Variable& table) {
  const std::set<std::string_view> only{table.name};
  return table.space == Space::Global && !table.name.starts_with("_ZT") &&
         std::ranges::any_of(module.functions, [&](const Function& function) {
           return contains(function.body_text, table.name) &&
                  FunctionPointerFlow(module, function, only).stores_function_in_table();
         });
}

}  // namespace

StoredCallFinder::StoredCallFinder(const Module& module) : module_(module) {
  // A table holds the address of a function, or of another table.
  const auto leads_to_function = [&](const AddressInitializer& word) {
    return module.find_function(word.symbol) != nullptr || tables_.contains(word.symbol);
  };
  for (const Variable& variable : module.variables) {
    if (std::ranges::any_of(variable.addresses, leads_to_function) &&
        !is_overwritten_by_code(module, variable)) {
      tables_.insert(variable.name);
    }
  }
}

bool StoredCallFinder::calls_stored_pointer(const Function& kernel) const {
  return FunctionPointerFlow(module_, kernel, tables_).calls_stored_pointer();
}

}  // namespace ptxstep::ptx
