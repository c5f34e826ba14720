#include "investigate/sweep/results.hpp"

#include <algorithm>
#include <string>

#include "harness/launch/nan_detector.hpp"
#include "replay/diff/printed_difference.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep::sweep {
namespace {

/// Keeps only the parts of an outcome that are compared. An out-of-bounds store counts as a fault
/// even if a GPU lets it pass.
Outcome bare_outcome(const Outcome& outcome) {
  const auto overrun =
      std::ranges::find(outcome.findings, FindingKind::OutOfBounds, &Finding::kind);
  if (!outcome.fault && overrun != outcome.findings.end() && !host_fault_in(outcome)) {
    return {.fault = *overrun};
  }
  return {.fault = outcome.fault,
          .changed = outcome.changed,
          .printed = outcome.printed,
          .printed_digest = outcome.printed_digest,
          .is_printed_known = outcome.is_printed_known};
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
  return !compare_printed_by(a, b, "", "") &&
         (a->changed == b->changed ||
          (!options_.tolerance.is_exact() && compare_outcomes(a, b).empty()));
}

std::optional<Finding> Results::compare_printed_by(const std::optional<Outcome>& a,
                                                   const std::optional<Outcome>& b,
                                                   const std::string& label_a,
                                                   const std::string& label_b) const {
  const DeviceInfo device;
  return compare_printed({launch_, a, device, label_a}, {launch_, b, device, label_b}).difference;
}

std::optional<Finding> Results::printed_difference(std::size_t a, std::size_t b,
                                                   const std::string& label_a,
                                                   const std::string& label_b) const {
  return is_fault(a) || is_fault(b)
             ? std::nullopt
             : compare_printed_by(outcomes_.at(a), outcomes_.at(b), label_a, label_b);
}

bool Results::writes(NonFinite value, std::size_t result) const {
  return !is_fault(result) && find_written_nan(launch_, *outcomes_.at(result), value).has_value();
}

std::size_t Results::add(const Outcome& outcome) {
  std::optional<Outcome> bare = bare_outcome(outcome);
  for (std::size_t number = 0; number < outcomes_.size(); ++number) {
    if (matches(outcomes_[number], bare)) {
      // Keep the CPU's version of a fault, which has more detail than a GPU's.
      if (bare->fault && bare->fault->thread && !outcomes_[number]->fault->thread) {
        outcomes_[number] = std::move(bare);
      } else if (!outcomes_[number]->is_printed_known) {
        // Otherwise rows that print different text would all match a capture's unknown text.
        outcomes_[number]->printed = bare->printed;
        outcomes_[number]->printed_digest = bare->printed_digest;
        outcomes_[number]->is_printed_known = bare->is_printed_known;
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

}  // namespace ptxstep::sweep
