#include "replay/sweep/results.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/text.hpp"

namespace ptxstep::sweep {
namespace {

/// The relative error that is put down to rounding. Doubles are often computed through floats.
double rounding_allowance(ElementType type) {
  if (size_of(type) == 1) {
    return 0x1p-2;
  }
  return size_of(type) == 2 ? 0x1p-6 : 1e-4;
}

Gap gap_in(const BufferReport& buffer) {
  const Comparison& figures = buffer.comparison;
  const ElementType type = buffer.typed.view.type;
  if (is_integer(type) || !std::isfinite(figures.norm_difference) || !figures.first) {
    return Gap::Gross;
  }
  if (figures.norm_difference == 0 && contains(to_lower(figures.first->a), "nan")) {
    return Gap::NanBits;
  }
  // A sum that nearly cancels is off by a share of its terms, for which the largest element stands.
  const double allowance = rounding_allowance(type);
  const bool is_slight =
      figures.max_relative <= allowance ||
      (std::isfinite(figures.norm_a) && figures.max_absolute <= allowance * figures.norm_a);
  return is_slight ? Gap::Slight : Gap::Gross;
}

/// Only what a run's result is judged by. A store out of bounds is a fault even where a GPU lets it
/// pass.
Outcome bare_outcome(const Outcome& outcome) {
  const auto overrun =
      std::ranges::find(outcome.findings, FindingKind::OutOfBounds, &Finding::kind);
  if (!outcome.fault && overrun != outcome.findings.end()) {
    return {.fault = *overrun};
  }
  return {.fault = outcome.fault, .changed = outcome.changed};
}

}  // namespace

std::vector<BufferReport> Results::compare_outcomes(const std::optional<Outcome>& a,
                                                    const std::optional<Outcome>& b) const {
  const DeviceInfo device;
  const std::string label;
  std::vector<BufferReport> buffers =
      compare_launches(0, {launch_, a, device, label}, {launch_, b, device, label}, options_)
          .buffers;
  std::erase_if(buffers, [](const BufferReport& buffer) { return buffer.comparison.count == 0; });
  return buffers;
}

bool Results::matches(const std::optional<Outcome>& a, const std::optional<Outcome>& b) const {
  if (a->fault || b->fault) {
    return a->fault && b->fault && a->fault->kind == b->fault->kind;
  }
  if (a->changed == b->changed) {
    return true;
  }
  const auto has_view = [](const Buffer& buffer) { return !buffer.view.empty(); };
  const bool every_bit_counts = options_.tolerance.is_exact() && options_.views.named.empty() &&
                                !options_.views.unnamed &&
                                std::ranges::none_of(launch_.buffers, has_view);
  return !every_bit_counts && compare_outcomes(a, b).empty();
}

std::size_t Results::add(const Outcome& outcome) {
  std::optional<Outcome> bare = bare_outcome(outcome);
  for (std::size_t number = 0; number < outcomes_.size(); ++number) {
    if (matches(outcomes_[number], bare)) {
      // The CPU says more of a fault than a GPU can.
      if (bare->fault && bare->fault->thread && !outcomes_[number]->fault->thread) {
        outcomes_[number] = std::move(bare);
      }
      return number;
    }
  }
  outcomes_.push_back(std::move(bare));
  return outcomes_.size() - 1;
}

std::vector<std::optional<Finding>> Results::faults() const {
  std::vector<std::optional<Finding>> faults;
  faults.reserve(outcomes_.size());
  for (const std::optional<Outcome>& outcome : outcomes_) {
    faults.push_back(outcome->fault);
  }
  return faults;
}

const std::vector<BufferReport>& Results::differences(std::size_t a, std::size_t b) {
  const auto [entry, is_new] = differences_.try_emplace({a, b});
  if (is_new) {
    entry->second = compare_outcomes(outcomes_.at(a), outcomes_.at(b));
  }
  return entry->second;
}

Gap Results::gap(std::size_t a, std::size_t b) {
  if (outcomes_.at(a)->fault || outcomes_.at(b)->fault) {
    return Gap::Gross;
  }
  Gap widest = Gap::NanBits;
  for (const BufferReport& buffer : differences(std::min(a, b), std::max(a, b))) {
    widest = std::max(widest, gap_in(buffer));
  }
  return widest;
}

}  // namespace ptxstep::sweep
