#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "harness/launch/nan_detector.hpp"
#include "investigate/sweep/table.hpp"
#include "replay/diff/compare_launches.hpp"

namespace ptxstep::sweep {

/// The different outcomes that one launch has had.
class Results {
 public:
  Results(Launch launch, CompareOptions options)
      : launch_(std::move(launch)), options_(std::move(options)) {
    options_.keeps_contents = true;
  }

  /// Returns the number of the first result that matches `outcome` within the tolerance, or else a
  /// new number. Faults match if they are of the same kind.
  std::size_t add(const Outcome& outcome);

  std::vector<std::optional<Finding>> faults() const;
  bool is_fault(std::size_t result) const { return outcomes_.at(result)->fault.has_value(); }
  bool writes(NonFinite value, std::size_t result) const;
  std::optional<Finding> printed_difference(std::size_t a, std::size_t b,
                                            const std::string& label_a = "",
                                            const std::string& label_b = "") const;
  /// The buffers in which two results differ beyond the tolerance. None if either is a fault.
  const std::vector<BufferReport>& differences(std::size_t a, std::size_t b);

 private:
  std::vector<BufferReport> compare_outcomes(const std::optional<Outcome>& a,
                                             const std::optional<Outcome>& b) const;
  std::optional<Finding> compare_printed_by(const std::optional<Outcome>& a,
                                            const std::optional<Outcome>& b,
                                            const std::string& label_a,
                                            const std::string& label_b) const;
  bool matches(const std::optional<Outcome>& a, const std::optional<Outcome>& b) const;

  Launch launch_;
  CompareOptions options_;
  std::vector<std::optional<Outcome>> outcomes_;
  std::map<std::pair<std::size_t, std::size_t>, std::vector<BufferReport>> differences_;
};

}  // namespace ptxstep::sweep
