#include "check/rules/rules.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

Rule::Kind kind_of(const Rule& rule) {
  using enum Rule::Kind;
  if (rule.uses->has(Modifier::Async)) {
    return Other;
  }
  switch (rule.uses->category) {
    case Category::Load:
      return Load;
    case Category::Store:
      return Store;
    case Category::Atomic:
      return Atomic;
    case Category::Fence:
      return Fence;
    case Category::Shuffle:
      return Shuffle;
    case Category::Collective:
      return Collective;
    case Category::Matrix:
    case Category::MatrixLoad:
    case Category::MatrixStore:
      return Matrix;
    case Category::Barrier:
      return rule.uses->has(Modifier::Warp) ? WarpBarrier : Other;
    case Category::AsyncCopy:
    case Category::Mbarrier:
    case Category::TensorMap:
    case Category::Texture:
    case Category::Call:
      return Other;
    default:
      return rule.results.empty() || rule.uses->is(Opcode::Alloca) ? Other : Compute;
  }
}

Rule::Pointers pointer_rule_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::Cvta:
    case Opcode::Mapa:
      return Rule::Pointers::Keep;
    case Opcode::Add:
      return Rule::Pointers::Add;
    case Opcode::Mad:
      return Rule::Pointers::MultiplyAdd;
    case Opcode::Sub:
      return Rule::Pointers::Subtract;
    case Opcode::Neg:
    case Opcode::Not:
      return Rule::Pointers::Negate;
    default:
      return Rule::Pointers::Near;
  }
}

void describe_computation(Rule& rule) {
  const Opcode opcode = rule.uses->opcode;
  const std::optional<Type> type = rule.uses->first_type;
  const bool is_floating = type && is_float(*type);
  const bool is_product = rule.uses->multiplies_matrices();
  rule.pointers = is_floating ? Rule::Pointers::Near : pointer_rule_of(opcode);
  const std::string text = to_lower(rule.uses->text);
  rule.has_infinite_constant = std::ranges::any_of(
      std::array{"0f7f800000", "0fff800000", "0d7ff0000000000000", "0dfff0000000000000"},
      [&](const char* constant) { return contains(text, constant); });
  rule.only_moves =
      is_among(opcode, {Opcode::Mov, Opcode::Selp, Opcode::Prmt, Opcode::Bfi, Opcode::Bfe,
                        Opcode::And, Opcode::Or, Opcode::Shl, Opcode::Shr}) ||
      (opcode == Opcode::Cvt && !is_floating);
  rule.selects = is_among(opcode, {Opcode::Selp, Opcode::Slct, Opcode::Min, Opcode::Max});
  const bool moves_bits =
      is_among(opcode, {Opcode::Mov, Opcode::Selp, Opcode::Neg, Opcode::Abs, Opcode::Copysign});
  const bool compares = is_among(opcode, {Opcode::Setp, Opcode::Set, Opcode::Testp, Opcode::Slct,
                                          Opcode::Min, Opcode::Max, Opcode::Isspacep});
  const std::vector<ConstantUse>& constants = rule.uses->constants;
  const bool has_fixed_divisor = !constants.empty() && constants.back().bits != 0 &&
                                 constants.back().reads_before == rule.sources.size();
  rule.may_divide_by_zero = is_among(opcode, {Opcode::Div, Opcode::Rem}) && !is_floating &&
                            !has_fixed_divisor && rule.kind == Rule::Kind::Compute;
  rule.is_simple = rule.is_simple && !rule.may_divide_by_zero;
  if (rule.kind == Rule::Kind::Matrix) {
    rule.can_be_probed = !rule.has(Modifier::WaitGroup) && !rule.has(Modifier::CommitGroup);
    rule.arithmetic = is_floating && is_product ? element_type_of(*type) : std::nullopt;
    return;
  }
  const bool has_hidden_state =
      rule.has(Modifier::Cc) || is_among(opcode, {Opcode::Addc, Opcode::Subc, Opcode::Madc});
  const bool is_packed = type == Type::F16x2 || type == Type::BF16x2 || type == Type::F32x2;
  // A floating-point product may be saved for fusing with a later add, and a rerun would spoil it.
  rule.can_be_probed =
      rule.kind == Rule::Kind::Compute && !compares && !has_hidden_state &&
      (!is_floating || moves_bits || opcode == Opcode::Cvt || (is_packed && opcode != Opcode::Mul));
  rule.arithmetic = is_floating && !moves_bits && !compares ? element_type_of(*type) : std::nullopt;
}

void describe_ordering(Rule& rule) {
  const Operation& operation = *rule.uses;
  const bool has_scope = operation.memory_scope != MemoryScope::Unstated;
  rule.semantics = {
      .proxy = operation.proxy,
      .scope = has_scope ? std::min(operation.memory_scope, MemoryScope::Gpu) : MemoryScope::Gpu,
      .is_strong = operation.is_strong(),
      .acquires = operation.acquires(),
      .releases = operation.releases(),
      .is_relaxed =
          has_scope && is_among(operation.semantics, {Semantics::Relaxed, Semantics::Release}),
      .swaps = rule.has(Modifier::Cas),
      .is_implicit = rule.kind == Rule::Kind::Other,
      .is_on_mbarrier = operation.is(Category::Mbarrier),
      .is_noncoherent =
          rule.has(Modifier::Nc) || operation.is(Opcode::Ldu, Opcode::Tex, Opcode::Tld4),
      .frees = rule.has(Modifier::Dealloc)};
  rule.is_aligned = operation.is(Opcode::Bar) || rule.has(Modifier::Aligned);
  rule.addresses_tensor = rule.has(Modifier::Tensor);
  rule.moves_matrix = rule.kind == Rule::Kind::Matrix && !rule.addresses.empty();
  rule.orders_lanes = operation.is_proxy_fence() || rule.moves_matrix || rule.semantics.frees ||
                      operation.is(Opcode::Griddepcontrol) || rule.has(Modifier::CpFenceproxy) ||
                      is_among(rule.kind, {Rule::Kind::Fence, Rule::Kind::WarpBarrier});
}

/// Notes the sources that the result only offsets or copies, and moves them to the front.
void find_pointer_reads(const Rule& rule, Shortcut& shortcut) {
  if (rule.sources.empty()) {
    return;
  }
  const ShadowedRegister& first = rule.sources.front();
  const std::array<Slot, 9>& slots = rule.last_op->slots;
  const bool is_copy =
      rule.uses->is(Opcode::Mov) && first.width >= 4 && first.width == rule.results.front().width;
  if (rule.pointers == Rule::Pointers::Add && rule.sources.size() <= 2) {
    shortcut.pointer_reads = 2;
  } else if (rule.pointers == Rule::Pointers::Keep || is_copy ||
             (rule.pointers == Rule::Pointers::Subtract && first.slot == slots[1])) {
    shortcut.pointer_reads = 1;
  } else if (rule.pointers == Rule::Pointers::MultiplyAdd && rule.sources.back().slot == slots[3]) {
    shortcut.pointer_reads = 1;
    std::swap(shortcut.reads.front(), shortcut.reads.at(rule.sources.size() - 1));
  }
}

Shortcut shortcut_for(const Rule& rule) {
  const std::vector<ShadowedRegister>& reads = rule.is_plain_load ? rule.addresses : rule.sources;
  Shortcut shortcut{.overwrites_source = rule.overwrites_source};
  if ((!rule.is_simple && !rule.is_plain_load) || rule.results.empty() ||
      reads.size() > shortcut.reads.size()) {
    return {};
  }
  std::ranges::transform(reads, shortcut.reads.begin(), &ShadowedRegister::index);
  shortcut.result = rule.results.front().index;
  shortcut.result_slot = rule.results.front().slot;
  if (rule.is_plain_load) {
    shortcut.kind = rule.results.size() == 1 ? Shortcut::Kind::Load : Shortcut::Kind::VectorLoad;
  } else if (!rule.arithmetic) {
    shortcut.kind = Shortcut::Kind::Integer;
    find_pointer_reads(rule, shortcut);
  } else {
    const bool is_f32 = rule.arithmetic == ElementType::F32 && rule.results.front().width == 4;
    shortcut.kind = is_f32 ? Shortcut::Kind::Float32 : Shortcut::Kind::OtherFloat;
  }
  return shortcut;
}

}  // namespace

ShadowedRegister Rules::shadowed(const RegisterUse& use) {
  const auto index = indices_.try_emplace(use.slot, indices_.size()).first->second;
  return {index, use.slot, lane_width(use.declared), use.used_as, {}, &use};
}

std::optional<std::uint32_t> Rules::index_of(Slot slot) const {
  const auto found = indices_.find(slot);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

Rules::Rules(const LoweredKernel& kernel, const SourceLines& lines) : kernel_(kernel) {
  indices_[true_slot] = never_tagged;
  for (const SpecialSlot& special : kernel.special_slots) {
    indices_.try_emplace(special.slot, indices_.size());
  }
  preset_count_ = indices_.size();
  static const InstructionUses nothing;
  for (std::size_t i = 0; i < kernel.origins.size(); ++i) {
    Rule& rule =
        rules_.emplace_back(Rule{.uses = i < kernel.uses.size() ? &kernel.uses[i] : &nothing});
    if (rule.uses->guard) {
      rule.guard = shadowed(*rule.uses->guard);
    }
    for (const RegisterUse& use : rule.uses->writes) {
      rule.results.push_back(shadowed(use));
    }
    for (const RegisterUse& use : rule.uses->reads) {
      ShadowedRegister& read =
          (use.is_address ? rule.addresses : rule.sources).emplace_back(shadowed(use));
      const auto written = std::ranges::find(rule.results, use.slot, &ShadowedRegister::slot);
      if (written != rule.results.end() && !use.is_address) {
        read.overwritten_by = static_cast<std::uint32_t>(written - rule.results.begin());
        rule.overwrites_source = true;
      }
    }
    rule.last_op = rule.uses->end_op != 0 ? &kernel.ops[rule.uses->end_op - 1] : nullptr;
    rule.is_call = rule.uses->is(Opcode::Call);
    rule.kind = kind_of(rule);
    rule.is_simple = rule.kind == Rule::Kind::Compute && rule.results.size() == 1 &&
                     rule.addresses.empty() && !rule.uses->variable;
    describe_ordering(rule);
    rule.is_plain_load =
        rule.kind == Rule::Kind::Load && rule.sources.empty() && !rule.semantics.is_strong;
    const bool has_one_pointer =
        rule.addresses.size() == 1 && !rule.uses->variable && !rule.addresses_tensor;
    rule.pointer = has_one_pointer ? rule.addresses.front().index : never_tagged;
    if (rule.kind == Rule::Kind::Compute || rule.kind == Rule::Kind::Matrix ||
        rule.kind == Rule::Kind::Atomic) {
      describe_computation(rule);
    }
  }
  add_context(kernel, lines);
  for (Rule& rule : rules_) {
    rule.shortcut = shortcut_for(rule);
  }
}

bool is_plain_store_after_fence(const LoweredKernel& kernel, std::uint32_t instruction) {
  const InstructionUses& store = kernel.uses[instruction];
  if (!store.is(Category::Store) || store.is_strong()) {
    return false;
  }
  for (const InstructionUses& uses :
       std::span(kernel.uses).first(instruction) | std::views::reverse) {
    if (!uses.is(Category::Compute)) {
      return uses.is(Category::Fence) && !uses.is_proxy_fence();
    }
  }
  return false;
}

void Rules::add_context(const LoweredKernel& kernel, const SourceLines& lines) {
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
  for (auto& [uses, facts] : find_source_facts(definitions, lines)) {
    rule_for(uses).source = std::move(facts);
    rule_for(uses).is_simple = false;
  }
  for (std::uint32_t i = 0; i < rules_.size(); ++i) {
    rules_[i].semantics.follows_fence = is_plain_store_after_fence(kernel, i);
  }
  // The compiler does not fold -1.0f / 0.0f, but that is just a way to write a constant.
  for (Rule& rule : rules_) {
    const auto is_constant = [&](const RegisterUse& use) {
      return definitions.constant_in(*rule.uses, use.slot, 4).has_value();
    };
    if (rule.uses->is(Opcode::Div, Opcode::Rcp) &&
        std::ranges::all_of(rule.uses->reads, is_constant)) {
      rule.arithmetic.reset();
    }
  }
}

}  // namespace ptxstep::ptx
