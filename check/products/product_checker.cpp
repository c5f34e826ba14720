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

/// The registers that hold A. They come before B's descriptor, which is the first of 64 bits.
std::span<const ShadowedRegister> factors_of(const Rule& product) {
  const auto end = std::ranges::find(product.sources, 8, &ShadowedRegister::width);
  const auto begin = std::find_if(product.sources.begin(), end, [](const ShadowedRegister& each) {
    return !each.overwritten_by;
  });
  return end == product.sources.end() ? std::span<const ShadowedRegister>() : std::span(begin, end);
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

ProductChecker::Result ProductChecker::check_sources(const InstructionStart& start,
                                                     WarpProducts& warp) {
  const Rule& rule = rules_->all()[start.instruction];
  const bool is_product = is_warpgroup_product(rule);
  Result passed_on;
  for (const ShadowedRegister& source : rule.sources) {
    Result& held = warp.registers[source.index];
    // One product may add to the sums of the one before it.
    if (held.group <= warp.finished || held.is_factor || (is_product && source.overwritten_by)) {
      continue;
    }
    if (!only_copies(rule, rules_->kernel())) {
      report(start.step, "read", source, held);
      break;
    }
    passed_on = held;
    held.was_copied = true;
  }
  return passed_on;
}

void ProductChecker::check(const InstructionStart& start) {
  WarpProducts& warp = warps_[start.step.resident][start.step.warp];
  const Rule& rule = rules_->all()[start.instruction];
  const bool is_product = is_warpgroup_product(rule);
  if (start.is_partial || start.step.lanes == 0 ||
      (!is_product && warp.last_issued <= warp.finished)) {
    return;
  }
  Result passed_on = check_sources(start, warp);
  if (is_product) {
    warp.last_issued = warp.committed + 1;
    passed_on = {warp.last_issued, start.step.pc};
    for (const ShadowedRegister& factor : factors_of(rule)) {
      warp.registers[factor.index] = {warp.last_issued, start.step.pc, false, true};
    }
  }
  // A copy between registers may be the compiler's way of giving a variable its next value.
  const bool computes =
      !is_product && (rule.sources.empty() || !only_copies(rule, rules_->kernel()));
  for (const ShadowedRegister& result : rule.results) {
    const Result held = std::exchange(warp.registers[result.index], passed_on);
    const auto is_result = [&](const ShadowedRegister& each) { return each.index == result.index; };
    const bool was_reported = !held.is_factor && std::ranges::any_of(rule.sources, is_result);
    const bool sets_same_factor =
        held.is_factor && rule.sources.empty() && rule.uses->is(Opcode::Mov);
    if (computes && held.group > warp.finished && !held.was_copied && !was_reported &&
        !sets_same_factor) {
      report(start.step, "write", result, held);
    }
  }
}

void ProductChecker::report(const WarpStep& step, std::string_view access,
                            const ShadowedRegister& used, const Result& held) {
  ThreadStep thread = step.of_lane(first_lane(step.lanes));
  if (FindingLog::Entry* entry = log_.add(FindingKind::Race, thread, "wgmma", held.product)) {
    thread.pc = held.product;
    const Finding there = log_.finding_of(thread, FindingKind::Race);
    entry->finding.other = there.place();
    entry->finding.message = fmt::format(
        "this {} of the register {} races with the wgmma at {}, which {} it: no "
        "wgmma.wait_group has waited for that",
        access, used.use->name, name_place(there), held.is_factor ? "reads" : "writes");
  }
}

}  // namespace ptxstep::ptx
