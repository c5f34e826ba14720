#include "ptx/analysis/simplified_body.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "ptx/analysis/constants.hpp"
#include "ptx/analysis/identities.hpp"
#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

/// ptxas predicates these instructions from the start. It branches around any other guarded one.
bool only_computes(const Instruction& instruction) {
  static constexpr auto opcodes = std::to_array(
      {Opcode::Abs,   Opcode::Add,   Opcode::And,   Opcode::Bfe,      Opcode::Bfi,  Opcode::Bfind,
       Opcode::Brev,  Opcode::Clz,   Opcode::Cnot,  Opcode::Copysign, Opcode::Cos,  Opcode::Cvt,
       Opcode::Cvta,  Opcode::Div,   Opcode::Ex2,   Opcode::Fma,      Opcode::Lg2,  Opcode::Lop3,
       Opcode::Mad,   Opcode::Mad24, Opcode::Max,   Opcode::Min,      Opcode::Mov,  Opcode::Mul,
       Opcode::Mul24, Opcode::Neg,   Opcode::Not,   Opcode::Or,       Opcode::Popc, Opcode::Prmt,
       Opcode::Rcp,   Opcode::Rem,   Opcode::Rsqrt, Opcode::Selp,     Opcode::Set,  Opcode::Setp,
       Opcode::Shf,   Opcode::Shl,   Opcode::Shr,   Opcode::Sin,      Opcode::Slct, Opcode::Sqrt,
       Opcode::Sub,   Opcode::Tanh,  Opcode::Testp, Opcode::Xor});
  return std::ranges::count(opcodes, instruction.opcode) != 0 && !instruction.has(Modifier::Cc);
}

bool may_be_dropped(const Instruction& instruction) {
  return only_computes(instruction) ||
         (instruction.is(Opcode::Ld) && instruction.semantics == Semantics::Weak);
}

/// Whether the machine code that ptxas emits for the instruction contains a branch or a call.
bool expands_to_branches(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (is_among(opcode, {Opcode::Div, Opcode::Rem, Opcode::Rcp, Opcode::Sqrt, Opcode::Rsqrt})) {
    if (instruction.has(Modifier::Approx) || instruction.has(Modifier::Full)) {
      return instruction.has(Type::F64) && !instruction.has(Modifier::Ftz);
    }
    return !instruction.has(Type::U32) && !instruction.has(Type::U16);
  }
  return opcode == Opcode::Call ||
         (instruction.is(Category::Fence) && !instruction.is_proxy_fence());
}

class Simplifier {
 public:
  explicit Simplifier(const Body& body)
      : body_(body),
        constants_(constant_registers(body)),
        result_(body.instructions.size()),
        nodes_(body.instructions.size()) {
    for (const Instruction& instruction : body.instructions) {
      for (const Symbol& symbol : registers_written(body, instruction)) {
        ++register_named(symbol).writes;
      }
    }
  }

  std::vector<SimplifiedInstruction> simplify(const std::vector<BasicBlock>& blocks) {
    for (const BasicBlock& block : blocks) {
      if (!block.continues_previous) {
        end_run();
      }
      for (std::uint32_t position = block.begin; position < block.end; ++position) {
        visit(position);
      }
    }
    end_run();
    mark_live();
    number_stretches(blocks);
    return std::move(result_);
  }

 private:
  /// The first nodes are the instructions. Each of the others is like a phi node: it stands for all
  /// the values that one register may hold where paths join.
  using NodeId = std::uint32_t;
  struct Node {
    std::vector<NodeId> inputs;
    std::uint32_t run = 0;
  };

  struct Held {
    SourceValue value;
    std::optional<NodeId> node;  ///< The node that reading this value keeps alive.
  };

  struct Register {
    std::uint32_t writes = 0;
    NodeId join = 0;
    std::optional<std::uint32_t> writer;  ///< The last instruction visited that writes it.
    Held held;
  };

  Register& register_named(const Symbol& symbol) {
    const auto [entry, is_new] = registers_.try_emplace(symbol);
    if (is_new) {
      entry->second.join = static_cast<NodeId>(nodes_.size());
      nodes_.emplace_back();
    }
    return entry->second;
  }

  /// A run is a chain of blocks that always execute together.
  void end_run() {
    for (const Register* written : written_in_run_) {
      nodes_[written->join].inputs.push_back(written->writer.value());
    }
    written_in_run_.clear();
    ++run_;
  }

  Held held_by(const Symbol& symbol) {
    const Register& source = register_named(symbol);
    if (!source.writer || (nodes_[*source.writer].run != run_ && source.writes != 1)) {
      return {.node = source.join};
    }
    // A copy made in neither this run nor the defining instruction's may hold an older result of
    // that instruction, so the copy itself counts as the definition.
    const SourceValue& value = source.held.value;
    const std::uint32_t copied_in = nodes_[*source.writer].run;
    if (value.producer && copied_in != run_ && copied_in != nodes_[*value.producer].run) {
      Held copy{value, source.writer};
      copy.value.producer = source.writer;
      copy.value.flushed_by.reset();
      return copy;
    }
    return source.held;
  }

  Held held_by(const Instruction& instruction, const Operand& operand) {
    Held held;
    const std::optional<Symbol> symbol = register_of(body_, instruction, operand);
    if (operand.kind != Operand::Kind::Name) {
      held.value.is_constant = is_constant_operand(body_, instruction, operand, constants_);
      held.value.literal = held.value.is_constant ? &operand : nullptr;
    } else if (symbol && symbol->variable->vector_width == 1 && operand.component.empty() &&
               operand.value == 0) {
      held = held_by(*symbol);
      held.value.negated = held.value.negated != operand.negated;
      held.value.is_constant |= constants_.contains(*symbol);
    }
    return held;
  }

  void add_input(std::uint32_t position, const Held& input) {
    if (input.node) {
      nodes_[position].inputs.push_back(*input.node);
    }
  }

  void visit(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    SimplifiedInstruction& simplified = result_[position];
    nodes_[position].run = run_;
    if (instruction.guard) {
      const Held guard = held_by(instruction, *instruction.guard);
      const std::optional<bool> truth = truth_of(guard.value);
      if (truth == false) {
        return;
      }
      simplified.is_guarded = !truth;
      add_input(position, guard);
    }
    for (std::size_t i = 1; i < instruction.operands.size(); ++i) {
      simplified.sources.push_back(held_by(instruction, instruction.operands[i]).value);
    }
    std::vector<Held> copies = copied_values(position);
    for (const Held& copy : copies) {
      add_input(position, copy);
    }
    if (copies.empty()) {
      for (const Symbol& symbol : registers_read(body_, instruction)) {
        add_input(position, held_by(symbol));
      }
    } else if (instruction.is(Opcode::Neg) && instruction.has(Modifier::Ftz)) {
      simplified.is_flushing_copy = true;
      copies[0].node = copies[0].value.flushed_by = position;
    }
    remember_parts(position);
    write_results(position, copies);
    if (!may_be_dropped(instruction)) {
      roots_.push_back(position);
    }
  }

  /// Returns a value for each register that a copy writes, or none if the instruction is no copy.
  std::vector<Held> copied_values(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    const SimplifiedInstruction& simplified = result_[position];
    if (simplified.is_guarded || simplified.sources.empty()) {
      return {};
    }
    if (instruction.is(Opcode::Mov) && instruction.operands[0].kind == Operand::Kind::Vector) {
      const SourceValue& whole = simplified.sources[0];
      const auto packed =
          whole.producer && !whole.negated ? parts_.find(*whole.producer) : parts_.end();
      const bool is_unpacking =
          packed != parts_.end() && nodes_[packed->first].run == run_ &&
          packed->second.size() == instruction.operands[0].items.size() &&
          packed->second.size() == registers_written(body_, instruction).size();
      return is_unpacking ? packed->second : std::vector<Held>{};
    }
    const auto value = copied_value(body_, instruction, simplified.sources);
    if (!value || (!value->producer && value->literal == nullptr)) {
      return {};
    }
    return {{*value, value->flushed_by ? value->flushed_by : value->producer}};
  }

  void remember_parts(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    if (!instruction.is(Opcode::Mov) || instruction.operands.size() != 2 ||
        result_[position].is_guarded) {
      return;
    }
    for (const Operand& part : instruction.operands[1].items) {
      const Held held = held_by(instruction, part);
      parts_[position].push_back(held.value.producer ? held
                                                     : Held{{.producer = position}, position});
    }
  }

  bool reads_constant_bank(const Instruction& instruction) const {
    if (!instruction.is(Opcode::Ld) || instruction.operands.size() != 2) {
      return false;
    }
    const Operand& address = instruction.operands[1];
    return !register_of(body_, instruction, address) &&
           (instruction.has(Space::Constant) || (instruction.has(Space::Parameter) &&
                                                 body_.scopes[0].variables.contains(address.name)));
  }

  void write_results(std::uint32_t position, const std::vector<Held>& copies) {
    const Instruction& instruction = body_.instructions[position];
    const bool is_guarded = result_[position].is_guarded;
    const std::vector<Symbol> written = registers_written(body_, instruction);
    const Held made{{.producer = position,
                     .is_in_constant_bank = !is_guarded && reads_constant_bank(instruction)},
                    position};
    for (std::size_t i = 0; i < written.size(); ++i) {
      const bool is_vector = written[i].variable->vector_width != 1;
      if (is_guarded || is_vector) {
        add_input(position, held_by(written[i]));
      }
      Register& target = register_named(written[i]);
      if (!target.writer || nodes_[*target.writer].run != run_) {
        written_in_run_.push_back(&target);
      }
      target.writer = position;
      target.held = i < copies.size() && !is_vector ? copies[i] : made;
    }
  }

  void mark_live() {
    std::vector<bool> is_live(nodes_.size());
    for (std::vector<NodeId> waiting = roots_; !waiting.empty();) {
      const NodeId node = waiting.back();
      waiting.pop_back();
      if (is_live[node]) {
        continue;
      }
      is_live[node] = true;
      if (node < result_.size()) {
        result_[node].is_live = true;
      }
      for (const NodeId input : nodes_[node].inputs) {
        waiting.push_back(input);
        if (input < result_.size()) {
          ++result_[input].reads;
        }
      }
    }
  }

  void number_stretches(const std::vector<BasicBlock>& blocks) {
    std::uint32_t stretch = 0;
    for (const BasicBlock& block : blocks) {
      stretch += block.continues_previous ? 0 : 1;
      for (std::uint32_t position = block.begin; position < block.end; ++position) {
        const Instruction& instruction = body_.instructions[position];
        SimplifiedInstruction& simplified = result_[position];
        const bool branches = expands_to_branches(instruction) ||
                              (simplified.is_guarded && !only_computes(instruction));
        stretch += simplified.is_live && branches ? 1 : 0;
        simplified.stretch = stretch;
      }
    }
  }

  const Body& body_;
  const std::set<Symbol> constants_;
  std::vector<SimplifiedInstruction> result_;
  std::vector<Node> nodes_;
  std::vector<NodeId> roots_;
  std::map<Symbol, Register> registers_;
  std::vector<const Register*> written_in_run_;
  std::map<std::uint32_t, std::vector<Held>> parts_;  // By the position of the `mov` that packs.
  std::uint32_t run_ = 0;
};

}  // namespace

std::vector<SimplifiedInstruction> simplify(const Body& body,
                                            const std::vector<BasicBlock>& blocks) {
  return Simplifier(body).simplify(blocks);
}

}  // namespace ptxstep::ptx
