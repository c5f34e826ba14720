#include "ptx/analysis/contraction.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/analysis/identities.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/analysis/simplified_body.hpp"

namespace ptxstep::ptx {
namespace {

/// Whether this is a floating-point instruction with no modifiers but its type and `allowed`.
bool is_real_with_only(const Instruction& instruction, std::initializer_list<Modifier> allowed) {
  const std::optional<Type> type = instruction.last_type;
  return type && is_float(*type) && !instruction.rounding && instruction.names_only(*type, allowed);
}

bool is_fusable_sum(const Instruction& instruction) {
  return instruction.is(Opcode::Add, Opcode::Sub) && instruction.operands.size() == 3 &&
         is_real_with_only(instruction, {Modifier::Ftz, Modifier::Sat});
}

/// Whether the instruction's last step is a multiply. An approximate `div` multiplies by a
/// reciprocal, and an approximate `rcp` without `.ftz` ends by scaling its result.
bool ends_in_multiply(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (instruction.operands.size() != (opcode == Opcode::Rcp ? 2 : 3)) {
    return false;
  }
  if (opcode == Opcode::Mul) {
    return is_real_with_only(instruction, {Modifier::Ftz});
  }
  return instruction.has(Type::F32) &&
         (instruction.has(Modifier::Approx) || instruction.has(Modifier::Full)) &&
         (opcode == Opcode::Div || (opcode == Opcode::Rcp && !instruction.has(Modifier::Ftz)));
}

class ContractionFinder {
 public:
  ContractionFinder(const Body& body, const std::vector<BasicBlock>& blocks)
      : body_(body), blocks_(blocks), simplified_(simplify(body, blocks)) {}

  Contractions find() {
    for (const BasicBlock& block : blocks_) {
      for (std::uint32_t position = block.begin; position < block.end; ++position) {
        visit(position);
      }
    }
    for (const bool single_use_only : {true, false}) {
      for (const std::uint32_t sum : sums_) {
        if (!result_.sums.contains(sum)) {
          fuse_best_product(sum, single_use_only);
        }
      }
    }
    return std::move(result_);
  }

 private:
  struct Product {
    std::uint32_t uses = 0;
    std::uint32_t sums = 0;  ///< How many of the uses are sums that could fuse.
    /// The product's only reader is a `neg.ftz`. ptxas merges the two, and may then repeat the
    /// multiply for each sum that reads the result.
    bool is_repeatable = false;
    bool is_addend = false;  ///< A fused sum uses it as the addend, and so needs it rounded.
    bool loses_factor = false;
    std::vector<std::pair<Symbol, std::uint64_t>> factors;  ///< Each with its write count so far.
  };

  void visit(std::uint32_t position) {
    const Instruction& instruction = body_.instructions[position];
    if (simplified_[position].is_live && is_fusable_sum(instruction)) {
      add_sum(position);
    } else if (simplified_[position].is_live && simplified_[position].is_flushing_copy) {
      add_flushing_copy(position);
    } else if (makes_product(position)) {
      Product& product = products_[position];
      product.uses = simplified_[position].reads;
      for (const Symbol& factor : registers_read(body_, instruction)) {
        product.factors.emplace_back(factor, writes_[factor]);
      }
    }
    for (const Symbol& symbol : registers_written(body_, instruction)) {
      ++writes_[symbol];
    }
  }

  bool makes_product(std::uint32_t position) const {
    const Instruction& instruction = body_.instructions[position];
    const SimplifiedInstruction& simplified = simplified_[position];
    if (!simplified.is_live || simplified.is_guarded || !ends_in_multiply(instruction)) {
      return false;
    }
    const Type type = instruction.last_type.value();
    const std::vector<SourceValue>& sources = simplified.sources;
    const bool is_folded = (type == Type::F32 || type == Type::F64) &&
                           std::ranges::all_of(sources, &SourceValue::is_constant);
    const bool is_by_one = sources.back().unit_sign(type) ||
                           (has_plain_factors(instruction) && sources.front().unit_sign(type));
    return !is_folded && !is_by_one;
  }

  /// Whether the operands are multiplied as they are. A `div` other than `.approx.ftz` scales both
  /// operands first, unless the divisor is a constant.
  static bool has_plain_factors(const Instruction& instruction) {
    return instruction.is(Opcode::Mul) ||
           (instruction.has(Modifier::Approx) && instruction.has(Modifier::Ftz));
  }

  /// ptxas fuses across a branch only if one factor needs no register.
  bool crosses_branches(std::uint32_t multiply) const {
    const Instruction& instruction = body_.instructions[multiply];
    const std::vector<SourceValue>& sources = simplified_[multiply].sources;
    return sources.back().is_constant ||
           (instruction.is(Opcode::Mul) && sources.back().is_in_constant_bank) ||
           (has_plain_factors(instruction) &&
            (sources.front().is_constant || sources.front().is_in_constant_bank));
  }

  bool is_near(std::uint32_t multiply, std::uint32_t reader) const {
    return simplified_[multiply].stretch == simplified_[reader].stretch;
  }

  void add_flushing_copy(std::uint32_t position) {
    const SourceValue& source = simplified_[position].sources.front();
    if (Product* product = product_in(source)) {
      const std::uint32_t multiply = source.producer.value();
      product->is_repeatable |= simplified_[multiply].reads == 1 && is_near(multiply, position);
      product->uses += simplified_[position].reads - 1;
    }
  }

  bool agree(const Instruction& sum, const SourceValue& product) const {
    const Instruction& multiply = body_.instructions[product.producer.value()];
    return sum.last_type == multiply.last_type &&
           sum.has(Modifier::Ftz) == multiply.has(Modifier::Ftz);
  }

  void add_sum(std::uint32_t position) {
    const Instruction& sum = body_.instructions[position];
    const std::vector<SourceValue>& terms = simplified_[position].sources;
    if (terms[0].producer == terms[1].producer) {
      return;
    }
    sums_.push_back(position);
    for (const SourceValue& term : terms) {
      Product* product = product_in(term);
      if (product == nullptr) {
        continue;
      }
      const bool is_close = is_near(term.producer.value(), position);
      if (agree(sum, term) && (is_close || crosses_branches(term.producer.value()))) {
        ++product->sums;
      }
      for (const auto& [factor, writes] : product->factors) {
        product->loses_factor |= !is_close || writes_[factor] != writes;
      }
    }
  }

  Product* product_in(const SourceValue& term) {
    const auto found = term.producer ? products_.find(*term.producer) : products_.end();
    return found == products_.end() ? nullptr : &found->second;
  }

  void fuse_best_product(std::uint32_t sum, bool single_use_only) {
    const std::vector<SourceValue>& terms = simplified_[sum].sources;
    std::optional<std::uint32_t> best;
    std::uint32_t too_many_uses = single_use_only ? 2 : UINT32_MAX;
    for (const std::uint32_t operand : {0U, 1U}) {
      const Product* product = product_in(terms[operand]);
      if (product == nullptr || !agree(body_.instructions[sum], terms[operand])) {
        continue;
      }
      const bool only_sums_use_it = product->sums == product->uses && !product->is_addend;
      const std::uint32_t uses = product->is_repeatable ? 1 : product->uses;
      if ((only_sums_use_it || product->is_repeatable) && uses < too_many_uses) {
        best = operand;
        too_many_uses = uses;
      }
    }
    if (!best) {
      return;
    }
    const SourceValue& term = terms[*best];
    result_.sums[sum] = {term.producer.value(), *best, term.negated};
    result_.multiplies[term.producer.value()] = product_in(term)->loses_factor;
    if (Product* addend = product_in(terms[1 - *best])) {
      addend->is_addend = true;
    }
  }

  const Body& body_;
  const std::vector<BasicBlock>& blocks_;
  const std::vector<SimplifiedInstruction> simplified_;
  std::map<std::uint32_t, Product> products_;
  std::vector<std::uint32_t> sums_;
  std::map<Symbol, std::uint64_t> writes_;
  Contractions result_;
};

}  // namespace

Contractions find_contractions(const Body& body, const std::vector<BasicBlock>& blocks) {
  if (std::ranges::none_of(body.instructions, is_fusable_sum) ||
      std::ranges::none_of(body.instructions, ends_in_multiply)) {
    return {};
  }
  return ContractionFinder(body, blocks).find();
}

}  // namespace ptxstep::ptx
