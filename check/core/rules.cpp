#include "check/core/rules.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {
namespace {

Rule::Kind kind_of(const Rule& rule) {
  using enum Rule::Kind;
  const std::string& name = rule.uses->mnemonic;
  if (rule.has("async") || is_among(name, {"cp", "mbarrier", "tensormap", "call", "alloca"})) {
    return Other;
  }
  if (is_among(name, {"bar", "barrier"})) {
    return rule.has("warp") ? WarpBarrier : Other;
  }
  for (const auto& [kind, is_it] :
       {std::pair(Load, is_among(name, {"ld", "ldu"})), std::pair(Store, name == "st"),
        std::pair(Atomic, is_among(name, {"atom", "red"})),
        std::pair(Fence, is_among(name, {"fence", "membar"})), std::pair(Shuffle, name == "shfl"),
        std::pair(Collective, is_among(name, {"vote", "match", "redux", "elect"})),
        std::pair(Matrix, name.ends_with("mma") || name.ends_with("matrix"))}) {
    if (is_it) {
      return kind;
    }
  }
  return rule.results.empty() ? Other : Compute;
}

Rule::Pointers pointer_rule_of(const std::string& name) {
  using enum Rule::Pointers;
  for (const auto& [rule, is_it] :
       {std::pair(Keep, is_among(name, {"cvta", "mapa"})), std::pair(Add, name == "add"),
        std::pair(MultiplyAdd, name == "mad"), std::pair(Subtract, name == "sub"),
        std::pair(Negate, is_among(name, {"neg", "not"}))}) {
    if (is_it) {
      return rule;
    }
  }
  return Near;
}

/// The first that it names, which is that of its result.
std::optional<Type> first_type_of(const InstructionUses& uses) {
  for (const std::string& modifier : uses.modifiers) {
    if (const auto type = parse_type(modifier)) {
      return type;
    }
    if (modifier.starts_with("e4m3") || modifier.starts_with("e5m2")) {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

void describe_computation(Rule& rule) {
  const std::string& name = rule.uses->mnemonic;
  const std::optional<Type> type = first_type_of(*rule.uses);
  const bool is_floating = type && is_float(*type);
  const bool is_product = name == "mma" || rule.has("mma") || rule.has("mma_async");
  rule.pointers = is_floating ? Rule::Pointers::Near : pointer_rule_of(name);
  const std::string text = to_lower(rule.uses->text);
  rule.has_infinite_constant = std::ranges::any_of(
      std::array{"0f7f800000", "0fff800000", "0d7ff0000000000000", "0dfff0000000000000"},
      [&](const char* constant) { return contains(text, constant); });
  rule.only_moves =
      is_among(name, {"mov", "selp", "prmt", "bfi", "bfe", "and", "or", "shl", "shr"}) ||
      (name == "cvt" && !is_floating);
  rule.selects = is_among(name, {"selp", "slct", "min", "max"});
  const bool moves_bits = is_among(name, {"mov", "selp", "neg", "abs", "copysign"});
  const bool compares = is_among(name, {"setp", "set", "testp", "slct", "min", "max", "isspacep"});
  if (rule.kind == Rule::Kind::Matrix) {
    rule.can_be_probed = !rule.has("wait_group") && !rule.has("commit_group");
    rule.arithmetic = is_floating && is_product ? element_type_of(*type) : std::nullopt;
    return;
  }
  const bool has_hidden_state = rule.has("cc") || is_among(name, {"addc", "subc", "madc"});
  const bool is_packed = type == Type::F16x2 || type == Type::BF16x2;
  // A float's product may be kept for a later sum, which running it again would spoil.
  rule.can_be_probed =
      rule.kind == Rule::Kind::Compute && !compares && !has_hidden_state &&
      (!is_floating || moves_bits || name == "cvt" || (is_packed && name != "mul"));
  rule.arithmetic = is_floating && !moves_bits && !compares ? element_type_of(*type) : std::nullopt;
}

void describe_ordering(Rule& rule) {
  const std::string& name = rule.uses->mnemonic;
  rule.is_strong = is_among(name, {"atom", "red"}) || rule.has("volatile") || rule.has("relaxed") ||
                   rule.has("acquire") || rule.has("release") || rule.has("cv");
  rule.spans_blocks = !rule.has("cta");
  rule.releases = rule.has("release") || rule.has("acq_rel");
  rule.swaps = rule.has("cas");
  rule.is_aligned = name == "bar" || rule.has("aligned");
  rule.addresses_tensor = rule.has("tensor");
}

}  // namespace

ShadowedRegister Rules::shadowed(const RegisterUse& use) {
  const auto index = indices_.try_emplace(use.slot, indices_.size()).first->second;
  return {index, use.slot, lane_width(use.declared), use.used_as, false, &use};
}

std::optional<std::uint32_t> Rules::index_of(Slot slot) const {
  const auto found = indices_.find(slot);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

Rules::Rules(const LoweredKernel& kernel) {
  for (const SpecialSlot& special : kernel.special_slots) {
    indices_.try_emplace(special.slot, indices_.size());
  }
  preset_count_ = indices_.size();
  static const InstructionUses nothing;
  for (std::size_t i = 0; i < kernel.origins.size(); ++i) {
    Rule& rule = rules_.emplace_back(Rule{i < kernel.uses.size() ? &kernel.uses[i] : &nothing});
    if (rule.uses->guard) {
      rule.guard = shadowed(*rule.uses->guard);
    }
    for (const RegisterUse& use : rule.uses->writes) {
      rule.results.push_back(shadowed(use));
    }
    for (const RegisterUse& use : rule.uses->reads) {
      (use.is_address ? rule.addresses : rule.sources).emplace_back(shadowed(use)).is_overwritten =
          std::ranges::count(rule.uses->writes, use.slot, &RegisterUse::slot) != 0;
    }
    rule.last_op = rule.uses->end_op != 0 ? &kernel.ops[rule.uses->end_op - 1] : nullptr;
    rule.overwrites_source = std::ranges::any_of(rule.sources, &ShadowedRegister::is_overwritten);
    rule.is_call = rule.uses->mnemonic == "call";
    rule.kind = kind_of(rule);
    rule.is_simple = rule.kind == Rule::Kind::Compute && rule.results.size() == 1 &&
                     rule.addresses.empty() && !rule.uses->variable;
    describe_ordering(rule);
    rule.is_plain_load =
        rule.kind == Rule::Kind::Load && rule.sources.empty() && !rule.is_strong && !rule.releases;
    rule.has_one_pointer =
        rule.addresses.size() == 1 && !rule.uses->variable && !rule.addresses_tensor;
    if (rule.kind == Rule::Kind::Compute || rule.kind == Rule::Kind::Matrix ||
        rule.kind == Rule::Kind::Atomic) {
      describe_computation(rule);
    }
  }
  add_context(kernel);
}

void Rules::add_context(const LoweredKernel& kernel) {
  const Definitions definitions(kernel);
  const auto rule_for = [&](const InstructionUses* uses) -> Rule& {
    return rules_[static_cast<std::size_t>(uses - kernel.uses.data())];
  };
  math_calls_ = find_math_calls(definitions);
  for (auto& [uses, call] : math_calls_) {
    for (MathCall::Argument& argument : call.arguments) {
      argument.shadow = index_of(argument.slot);
    }
    rule_for(uses).math_call = &call;
    rule_for(uses).is_simple = false;
    rule_for(uses).is_plain_load = false;
  }
  for (const auto& [uses, piece] : find_struct_pieces(definitions)) {
    rule_for(uses).piece = piece;
  }
  // The compiler leaves -1.0f / 0.0f undone, but that is just a way to write a constant.
  for (Rule& rule : rules_) {
    const auto is_constant = [&](const RegisterUse& use) {
      return definitions.constant_in(*rule.uses, use.slot, 4).has_value();
    };
    if (is_among(rule.uses->mnemonic, {"div", "rcp"}) &&
        std::ranges::all_of(rule.uses->reads, is_constant)) {
      rule.arithmetic.reset();
    }
  }
}

}  // namespace ptxstep::ptx
