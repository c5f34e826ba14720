#include "ptx/trace/sites.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ptx/analysis/contraction.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

std::span<const Op> ops_of(const LoweredKernel& kernel, const InstructionUses& uses) {
  return std::span(kernel.ops).subspan(uses.first_op, uses.end_op - uses.first_op);
}

/// Returns the op that does an instruction's main work. The other ops only prepare its operands or
/// widen its results, and have no modes.
const Op& main_op(std::span<const Op> ops) {
  const auto found = std::ranges::find_if(ops, [](const Op& op) {
    return op.flow != Flow::Next || op.modes != Modes{} || op.widths[0] != 0;
  });
  return found != ops.end() ? *found : ops.back();
}

bool reads_arbitrary_register(const LoweredKernel& kernel, const TraceSite& site) {
  for (std::size_t i = 0; i < kernel.approximations.size(); ++i) {
    if ((site.op->notes >> (first_approximation_note + i) & 1U) != 0 &&
        kernel.approximations[i].starts_with('%')) {
      return true;
    }
  }
  return std::ranges::any_of(site.uses->reads, [](const RegisterUse& use) {
    return use.name.starts_with("%envreg") || use.name.ends_with("_smem_size");
  });
}

Role role_of_access(const TraceSite& site) {
  if (site.has(Modifier::Async)) {
    return Role::UntracedStore;
  }
  if (site.is(Category::Atomic)) {
    return Role::Atomic;
  }
  if (site.is(Category::Store)) {
    return Role::Store;
  }
  const bool is_of_kernel =
      site.op->modes.space == Space::Parameter && site.uses->variable.has_value();
  return is_of_kernel ? Role::Parameter : Role::Load;
}

Role role_of(const LoweredKernel& kernel, const TraceSite& site) {
  switch (site.uses->category) {
    case Category::Load:
    case Category::Store:
    case Category::Atomic:
      return role_of_access(site);
    case Category::MatrixLoad:
      return Role::UntracedLoad;
    case Category::MatrixStore:
    case Category::Fill:
      return Role::UntracedStore;
    case Category::Matrix:
      if (site.has(Modifier::MmaAsync)) {
        return Role::UntracedLoad;
      }
      return site.uses->writes.empty() ? Role::Other : Role::Collective;
    case Category::AsyncCopy:
      return site.uses->address && !site.has(Modifier::Mbarrier) ? Role::UntracedStore
                                                                 : Role::Other;
    case Category::Shuffle:
      return Role::Shuffle;
    case Category::Collective:
      return site.is(Opcode::Elect) ? Role::Arbitrary : Role::Collective;
    case Category::Barrier:
      return site.has(Modifier::Warp) ? Role::Other : Role::Barrier;
    case Category::Mbarrier:
      return Role::Arbitrary;
    case Category::Call:
      return Role::Call;
    case Category::Return:
      return Role::Return;
    case Category::Placement:
    case Category::Stack:
      return site.uses->writes.empty() ? Role::Other : Role::Placement;
    default:
      break;
  }
  if (site.uses->writes.empty()) {
    return Role::Other;
  }
  if (site.is(Opcode::Activemask) || reads_arbitrary_register(kernel, site)) {
    return Role::Arbitrary;
  }
  const bool is_placed = site.uses->variable || site.inputs.empty() ||
                         (site.is(Opcode::Cvta) && !site.has(Space::Global));
  return is_placed ? Role::Placement : Role::Compute;
}

std::vector<Input> inputs_of(const InstructionUses& uses) {
  std::vector<Input> inputs;
  auto constant = uses.constants.begin();
  for (std::size_t i = 0; i <= uses.reads.size(); ++i) {
    for (; constant != uses.constants.end() && constant->reads_before == i; ++constant) {
      inputs.push_back({nullptr, constant->bits & mask_of(constant->type), constant->type});
    }
    if (i < uses.reads.size()) {
      inputs.push_back({&uses.reads[i], 0, uses.reads[i].used_as});
    }
  }
  return inputs;
}

/// Whether lowering invented the register. Such a register has a name that PTX cannot spell.
bool is_made_up(const RegisterUse& use) {
  return contains(use.name, " ") && !use.name.ends_with(" half");
}

std::uint64_t offset_of(const TraceSite& site) { return site.uses->spelling.begin; }

bool is_unrounded(const TraceSite& site) {
  return site.role == Role::Compute && is_float(site.type_of_value(0)) && !site.uses->rounding;
}

/// Whether the site is a `mov` or `neg`, through which ptxas can still fuse a product.
bool passes_product_on(const TraceSite& site) {
  return site.role == Role::Compute && (site.is(Opcode::Mov, Opcode::Neg)) &&
         site.uses->reads.size() == 1 && site.uses->writes.size() == 1;
}

bool any_reads_atomic_result(const std::vector<TraceSite>& sites) {
  std::set<Slot> results;
  for (const TraceSite& site : sites) {
    for (const RegisterUse& written : site.uses->writes) {
      if (site.role == Role::Atomic) {
        results.insert(written.slot);
      }
    }
  }
  return std::ranges::any_of(sites, [&](const TraceSite& site) {
    return std::ranges::any_of(site.uses->reads,
                               [&](const RegisterUse& use) { return results.contains(use.slot); });
  });
}

}  // namespace

bool TraceSite::is_unrounded_product() const {
  return is_fused_quotient || (is(Opcode::Mul) && is_unrounded(*this));
}

bool TraceSite::is_unrounded_sum() const {
  return (is(Opcode::Add, Opcode::Sub)) && is_unrounded(*this);
}

Type TraceSite::type_of_value(std::size_t index) const {
  return role == Role::Store ? op->modes.type : uses->writes.at(index).used_as;
}

TracedKernel::TracedKernel(const Module& module, std::string_view kernel)
    : text_(module.text), program_(module, kernel, {.contract = false, .observed = true}) {
  std::map<std::uint32_t, const LoweredFunction*> by_entry;
  for (const auto& [address, function] : lowered().functions) {
    const std::string_view body = module.find_function(function.name)->body_text;
    const auto begin = static_cast<std::uint64_t>(body.data() - text_->data());
    bodies_[&function] = {begin, begin + body.size()};
    by_entry[function.entry] = &function;
  }
  for (std::size_t i = 0; i < lowered().uses.size(); ++i) {
    const InstructionUses& uses = lowered().uses[i];
    if (uses.mnemonic.empty()) {
      continue;
    }
    TraceSite& site = sites_.emplace_back();
    site.uses = &uses;
    site.op = &main_op(ops_of(lowered(), uses));
    site.function = std::prev(by_entry.upper_bound(uses.first_op))->second;
    site.origin = lowered().origins[i];
    site.form = uses.form;
    site.inputs = inputs_of(uses);
    site.starts_function = uses.first_op == site.function->entry;
    site.role = role_of(lowered(), site);
    site.is_approximate = site.has(Modifier::Approx) || site.has(Modifier::Full);
    if (uses.spelling.is_empty() || uses.spelling.begin < body_of(*site.function).begin ||
        std::ranges::any_of(uses.reads, is_made_up)) {
      throw UnsupportedError(
          "{}:{}: .reg parameters and operands such as array[i] cannot be traced", module.file_name,
          site.origin.ptx_line);
    }
  }
  for (const LoweredVariable& variable : lowered().variables) {
    if (!variable.is_constant && module.find_variable(variable.name) != nullptr) {
      variables_.push_back(&variable);
    }
  }
  std::ranges::sort(sites_, {}, offset_of);
  for (const TraceSite& site : sites_) {
    if (site.is_approximate || site.form == range_reduction) {
      approximate_sites_.push_back(&site);
    }
  }
  mark_fused_quotients(module);
  mark_products();
  reads_atomic_results_ = any_reads_atomic_result(sites_);
}

std::optional<std::uint32_t> TracedKernel::site_at(std::uint64_t offset) const {
  const auto found = std::ranges::lower_bound(sites_, offset, {}, offset_of);
  if (found == sites_.end() || offset_of(*found) != offset) {
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(found - sites_.begin());
}

/// Marks only the quotients that the CPU would fuse, since recording one beats recomputing it.
void TracedKernel::mark_fused_quotients(const Module& module) {
  std::set<const LoweredFunction*> dividing;
  for (const TraceSite* site : approximate_sites_) {
    if (site->is(Opcode::Div, Opcode::Rcp)) {
      dividing.insert(site->function);
    }
  }
  for (const LoweredFunction* function : dividing) {
    const Body body = parse_body(module, *module.find_function(function->name));
    for (const auto& [position, _] : find_contractions(body, ordered_blocks(body)).multiplies) {
      const auto offset = body.instructions[position].text.data() - text_->data();
      if (const auto site = site_at(static_cast<std::uint64_t>(offset))) {
        sites_[*site].is_fused_quotient = sites_[*site].is_approximate;
      }
    }
  }
}

/// Marks every product that ptxas could fuse, going by register names and ignoring control flow.
void TracedKernel::mark_products() {
  std::set<Slot> summed;
  std::set<Slot> products;
  for (const TraceSite& site : sites_) {
    for (const RegisterUse& read : site.uses->reads) {
      if (site.is_unrounded_sum()) {
        summed.insert(read.slot);
      }
    }
    if (site.is_unrounded_product()) {
      products.insert(site.uses->writes[0].slot);
    }
  }
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const TraceSite& site : sites_) {
      if (passes_product_on(site)) {
        const Slot from = site.uses->reads[0].slot;
        const Slot to = site.uses->writes[0].slot;
        has_grown |= summed.contains(to) && summed.insert(from).second;
        has_grown |= products.contains(from) && products.insert(to).second;
      }
    }
  }
  for (TraceSite& site : sites_) {
    const bool holds_product =
        site.is_unrounded_product() ||
        (passes_product_on(site) && products.contains(site.uses->reads[0].slot));
    site.is_product = holds_product && summed.contains(site.uses->writes[0].slot);
  }
}

bool TracedKernel::has_hidden_stores() const {
  return std::ranges::count(sites_, Role::UntracedStore, &TraceSite::role) != 0;
}

bool TracedKernel::calls(std::string_view function) const {
  return std::ranges::any_of(sites_, [&](const TraceSite& site) {
    std::string words = site.role == Role::Call ? site.uses->text : "";
    std::ranges::replace_if(words, [](char c) { return contains("(),;", {&c, 1}); }, ' ');
    return contains(words + " ", fmt::format(" {} ", function));
  });
}

}  // namespace ptxstep::ptx
