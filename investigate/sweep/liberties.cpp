#include "investigate/sweep/liberties.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "base/text.hpp"
#include "ptx/analysis/contraction.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::sweep {
namespace {

bool mentions_any(const ptx::Operand& operand, const std::set<std::string_view>& names) {
  return names.contains(operand.name) ||
         std::ranges::any_of(operand.items,
                             [&](const ptx::Operand& item) { return mentions_any(item, names); });
}

/// Whether a product that the CPU does not fuse reaches a sum, or could reach one after inlining.
bool has_unfused_pair(const ptx::Body& body) {
  const ptx::Contractions fused = ptx::find_contractions(body, ptx::ordered_blocks(body));
  std::set<std::string_view> products;
  for (std::uint32_t position = 0; position < body.instructions.size(); ++position) {
    const ptx::Instruction& instruction = body.instructions[position];
    if (instruction.is(ptx::Opcode::Mul) && names_no_rounding(instruction) &&
        !fused.multiplies.contains(position)) {
      products.insert(instruction.operands.front().name);
    }
  }
  const auto reads_product = [&](const ptx::Instruction& instruction) {
    return instruction.operands.size() > 1 &&
           std::any_of(
               instruction.operands.begin() + 1, instruction.operands.end(),
               [&](const ptx::Operand& operand) { return mentions_any(operand, products); });
  };
  for (std::size_t known = 0; known != products.size();) {
    known = products.size();
    for (const ptx::Instruction& instruction : body.instructions) {
      if (instruction.is(ptx::Opcode::Mov, ptx::Opcode::Neg, ptx::Opcode::Selp) &&
          reads_product(instruction) && !instruction.operands.front().name.empty()) {
        products.insert(instruction.operands.front().name);
      }
    }
  }
  return std::ranges::any_of(body.instructions, [&](const ptx::Instruction& instruction) {
    const bool is_sum = !instruction.is(ptx::Opcode::Mul) && names_no_rounding(instruction);
    const bool hands_it_on =
        instruction.is(ptx::Opcode::St) &&
        (instruction.has(ptx::Space::Parameter) || instruction.has(ptx::Space::Local));
    return (is_sum || hands_it_on) && reads_product(instruction);
  });
}

class Surveyor {
 public:
  explicit Surveyor(const ptx::Module& module) : module_(module) {}

  PtxSurvey survey(std::string_view kernel) {
    for (const ptx::Function* function : reachable_functions(module_, kernel)) {
      read_function(*function);
    }
    nondeterminism_.may_fuse = has_product_ && has_sum_;
    nondeterminism_.may_fuse_otherwise =
        nondeterminism_.may_fuse_otherwise && nondeterminism_.may_fuse;
    return {nondeterminism_, unfused_text()};
  }

 private:
  void read_function(const ptx::Function& function) {
    const ptx::Body body = ptx::parse_body(module_, function);
    nondeterminism_.makes_calls = nondeterminism_.makes_calls || !function.is_kernel;
    nondeterminism_.may_fuse_otherwise =
        nondeterminism_.may_fuse_otherwise || has_unfused_pair(body);
    for (const ptx::Instruction& instruction : body.instructions) {
      // Even if the CPU matches the GPU bit for bit, an assembler may constant-fold this.
      const bool is_approximate =
          instruction.has(ptx::Modifier::Approx) || instruction.has(ptx::Modifier::Full);
      if (is_approximate &&
          std::ranges::count(nondeterminism_.approximate, instruction.form()) == 0) {
        nondeterminism_.approximate.push_back(instruction.form());
      }
      if (names_no_rounding(instruction)) {
        (instruction.is(ptx::Opcode::Mul) ? has_product_ : has_sum_) = true;
        const auto start = instruction.mnemonic.data() - module_.text->data();
        unrounded_.insert(static_cast<std::size_t>(start) + instruction.mnemonic.size());
      }
    }
  }

  std::string unfused_text() const {
    std::string text;
    std::size_t copied = 0;
    for (const std::size_t end : unrounded_) {
      text.append(*module_.text, copied, end - copied).append(".rn");
      copied = end;
    }
    return text.append(*module_.text, copied);
  }

  const ptx::Module& module_;
  std::set<std::size_t> unrounded_;  ///< The text offset after each mnemonic that needs `.rn`.
  Nondeterminism nondeterminism_;
  bool has_product_ = false;
  bool has_sum_ = false;
};

}  // namespace

bool names_no_rounding(const ptx::Instruction& instruction) {
  return instruction.is(ptx::Opcode::Mul, ptx::Opcode::Add, ptx::Opcode::Sub) &&
         !instruction.operands.empty() && instruction.first_type &&
         ptx::is_float(*instruction.first_type) && !instruction.rounding;
}

std::vector<const ptx::Function*> reachable_functions(const ptx::Module& module,
                                                      std::string_view kernel) {
  std::vector<const ptx::Function*> functions;
  std::set<std::string_view> reached;
  for (std::vector waiting{module.kernel(kernel).name}; !waiting.empty();) {
    const std::string_view name = waiting.back();
    waiting.pop_back();
    if (!reached.insert(name).second) {
      continue;
    }
    const ptx::Function* function = module.find_function(name);
    if (const ptx::Variable* variable = module.find_variable(name)) {
      for (const ptx::AddressInitializer& address : variable->addresses) {
        waiting.emplace_back(address.symbol);
      }
    } else if (function != nullptr && function->is_defined()) {
      functions.push_back(function);
      for (const ptx::Instruction& instruction : ptx::parse_body(module, *function).instructions) {
        for (const ptx::Operand& operand : instruction.operands) {
          waiting.push_back(operand.name);
        }
      }
    }
  }
  return functions;
}

PtxSurvey survey_ptx(const ptx::Module& module, std::string_view kernel) {
  return Surveyor(module).survey(kernel);
}

}  // namespace ptxstep::sweep
