#include "check/products/product_checker.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

bool is_warpgroup_product(const Rule& rule) { return rule.has(Modifier::MmaAsync); }

/// The compiler copies accumulators freely, and spills them in a -G build. ptxas undoes that.
bool only_copies(const Rule& rule, const LoweredKernel& kernel) {
  return rule.uses->is(Opcode::Mov, Opcode::Selp) ||
         (kernel.debug_info && rule.kind == Rule::Kind::Store);
}

}  // namespace

ProductChecker::ProductChecker(Context& context)
    : log_(context.log),
      rules_(context.launch.values != nullptr ? &context.launch.values->rules : nullptr),
      has_products_(rules_ != nullptr && std::ranges::any_of(rules_->all(), is_warpgroup_product)) {
}

void ProductChecker::on(const BlockStart& start) {
  if (has_products_) {
    warps_.start(start.resident)
        .assign(warp_count_of(start), {std::vector<Result>(rules_->register_count())});
  }
}

/// Each lane tells of a commit or a wait, and the first stands for all.
ProductChecker::WarpProducts* ProductChecker::products_at(const WarpStep& step, Asynchrony kind) {
  const bool applies = has_products_ && kind == Asynchrony::Matrix && (step.lanes & 1U) != 0;
  return applies ? &warps_[step.resident][step.warp] : nullptr;
}

void ProductChecker::on(const AsyncCommit& commit) {
  if (WarpProducts* warp = products_at(commit.step, commit.kind)) {
    ++warp->committed;
  }
}

void ProductChecker::on(const AsyncWait& wait) {
  if (WarpProducts* warp = products_at(wait.step, wait.kind)) {
    warp->finished =
        std::max(warp->finished, warp->committed - std::min(warp->committed, wait.max_pending));
  }
}

void ProductChecker::check(const InstructionStart& start) {
  WarpProducts& warp = warps_[start.step.resident][start.step.warp];
  const Rule& rule = rules_->all()[start.instruction];
  const bool is_product = is_warpgroup_product(rule);
  if (start.is_partial || start.step.lanes == 0 ||
      (!is_product && warp.last_issued <= warp.finished)) {
    return;
  }
  Result passed_on;
  for (const ShadowedRegister& source : rule.sources) {
    const Result& held = warp.registers[source.index];
    // One product may add to the sums of the one before it.
    if (held.group <= warp.finished || (is_product && source.overwritten_by)) {
      continue;
    }
    if (only_copies(rule, rules_->kernel())) {
      passed_on = held;
    } else {
      report(start.step, source, held.product);
      break;
    }
  }
  if (is_product) {
    warp.last_issued = warp.committed + 1;
    passed_on = {warp.last_issued, start.step.pc};
  }
  for (const ShadowedRegister& result : rule.results) {
    warp.registers[result.index] = passed_on;
  }
}

void ProductChecker::report(const WarpStep& step, const ShadowedRegister& used, Pc product) {
  ThreadStep reader = step.of_lane(first_lane(step.lanes));
  if (FindingLog::Entry* entry = log_.add(FindingKind::Race, reader, "wgmma", product)) {
    reader.pc = product;
    const Finding there = log_.finding_of(reader, FindingKind::Race);
    entry->finding.other = there.place();
    entry->finding.message = fmt::format(
        "this read of the register {} races with the wgmma at {}, which writes it: no "
        "wgmma.wait_group has waited for that",
        used.use->name, name_place(there));
  }
}

}  // namespace ptxstep::ptx
