#include "ptx/analysis/contraction.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

/// The type of a floating-point instruction whose only other modifiers are .ftz, or .sat if
/// allowed.
std::optional<Type> unrounded_type(const Instruction& instruction, bool may_saturate) {
  std::optional<Type> type;
  for (const std::string_view modifier : instruction.modifiers) {
    if (const auto named = parse_type(modifier); named && is_float(*named) && !type) {
      type = named;
    } else if (modifier != "ftz" && (modifier != "sat" || !may_saturate)) {
      return std::nullopt;
    }
  }
  return type;
}

class ContractionFinder {
 public:
  explicit ContractionFinder(const Body& body) : body_(body) {}

  Contractions find(const std::vector<BasicBlock>& blocks) {
    for (const BasicBlock& block : blocks) {
      if (!block.continues_previous) {
        end_block();
      }
      for (std::uint32_t position = block.begin; position < block.end; ++position) {
        visit(position);
      }
    }
    end_block();
    for (const auto& [symbol, multiply] : held_at_block_ends_) {
      products_[multiply].has_other_use |= read_across_blocks_.contains(symbol);
    }
    for (const bool single_use_only : {true, false}) {
      for (const auto& [position, sum] : candidates_) {
        if (!single_use_only || products_[sum.multiply].sums.size() == 1) {
          fuse_if_possible(sum.multiply);
        }
      }
    }
    return std::move(result_);
  }

 private:
  using Candidate = std::pair<std::uint32_t, FusedSum>;

  struct Product {
    std::vector<Candidate> sums;
    std::vector<std::pair<Symbol, std::uint64_t>> factors;  // With their counts of writes.
    bool has_other_use = false;
    bool loses_factor = false;
  };

  struct HeldProduct {
    std::uint32_t multiply = 0;
    bool negated = false;
  };

  void end_block() {
    for (const auto& [symbol, held] : held_) {
      held_at_block_ends_.emplace_back(symbol, held.multiply);
    }
    held_.clear();
    written_in_block_.clear();
  }

  std::optional<HeldProduct> held_by(const Instruction& instruction, std::size_t operand) const {
    const auto symbol = register_of(body_, instruction, instruction.operands[operand]);
    const auto found = symbol ? held_.find(*symbol) : held_.end();
    return found == held_.end() ? std::nullopt : std::optional(found->second);
  }

  void visit(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    const std::vector<Symbol> read = registers_read(body_, instruction);
    const std::vector<Symbol> written = registers_written(body_, instruction);
    std::optional<HeldProduct> result = copied_product(instruction);
    const bool is_fusable_use = result || add_sum(position);
    for (const Symbol& symbol : read) {
      if (!written_in_block_.contains(symbol)) {
        read_across_blocks_.insert(symbol);
      }
      if (!is_fusable_use) {
        spoil(symbol);
      }
    }
    if (instruction.mnemonic == "mul" && !instruction.guard && unrounded_type(instruction, false)) {
      result = HeldProduct{position};
      Product& product = products_[position];
      for (const Symbol& factor : read) {
        product.factors.emplace_back(factor, writes_[factor]);
      }
    }
    for (const Symbol& symbol : written) {
      if (instruction.guard) {
        spoil(symbol);
      } else {
        written_in_block_.insert(symbol);
      }
      ++writes_[symbol];
      held_.erase(symbol);
    }
    if (result && written.size() == 1 && written[0].variable->vector_width == 1) {
      held_[written[0]] = *result;
    }
  }

  void spoil(const Symbol& symbol) {
    if (const auto found = held_.find(symbol); found != held_.end()) {
      products_[found->second.multiply].has_other_use = true;
    }
  }

  /// ptxas sees through moves and negations.
  std::optional<HeldProduct> copied_product(const Instruction& instruction) const {
    const bool is_negation = instruction.mnemonic == "neg";
    if ((instruction.mnemonic != "mov" && !is_negation) || instruction.guard ||
        instruction.operands.size() != 2 || instruction.operands[0].kind != Operand::Kind::Name) {
      return std::nullopt;
    }
    auto held = held_by(instruction, 1);
    if (held && is_negation) {
      held->negated = !held->negated;
      return matches_multiply(instruction, held->multiply) ? held : std::nullopt;
    }
    return held;
  }

  bool matches_multiply(const Instruction& instruction, std::uint32_t position) const {
    const Instruction& multiply = body_.instructions[position];
    return unrounded_type(instruction, true) == unrounded_type(multiply, false) &&
           instruction.has("ftz") == multiply.has("ftz");
  }

  bool add_sum(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    if ((instruction.mnemonic != "add" && instruction.mnemonic != "sub") ||
        instruction.operands.size() != 3) {
      return false;
    }
    for (const std::uint32_t operand : {0U, 1U}) {
      const auto held = held_by(instruction, operand + 1);
      if (!held) {
        continue;
      }
      Product& product = products_[held->multiply];
      const bool is_both_operands = !product.sums.empty() && product.sums.back().first == position;
      product.has_other_use |= is_both_operands || !matches_multiply(instruction, held->multiply);
      for (const auto& [factor, writes] : product.factors) {
        product.loses_factor |= writes_[factor] != writes;
      }
      product.sums.emplace_back(position, FusedSum{held->multiply, operand, held->negated});
      candidates_.push_back(product.sums.back());
    }
    return true;
  }

  void fuse_if_possible(std::uint32_t multiply) {
    const auto is_taken = [&](const Candidate& sum) { return result_.sums.contains(sum.first); };
    Product& product = products_[multiply];
    const std::vector<Candidate> sums = std::exchange(product.sums, {});
    if (!sums.empty() && !product.has_other_use && std::ranges::none_of(sums, is_taken)) {
      result_.sums.insert(sums.begin(), sums.end());
      result_.multiplies[multiply] = product.loses_factor;
    }
  }

  const Body& body_;
  std::map<std::uint32_t, Product> products_;
  std::vector<Candidate> candidates_;
  std::map<Symbol, HeldProduct> held_;
  std::map<Symbol, std::uint64_t> writes_;
  std::set<Symbol> written_in_block_;
  std::set<Symbol> read_across_blocks_;
  std::vector<std::pair<Symbol, std::uint32_t>> held_at_block_ends_;
  Contractions result_;
};

}  // namespace

Contractions find_contractions(const Body& body, const std::vector<BasicBlock>& blocks) {
  return ContractionFinder(body).find(blocks);
}

}  // namespace ptxstep::ptx
