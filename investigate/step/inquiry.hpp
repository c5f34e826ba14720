#pragma once

#include "investigate/step/step.hpp"
#include "investigate/step/timeline.hpp"

namespace ptxstep {

/// Returns the first side's address of the first byte that differs in the first differing element.
std::optional<std::uint64_t> first_differing_address(const LaunchReport& report, const Side& a,
                                                     const Side& b);
/// Sets the finding's buffer and element index from an address of the first side.
void name_output(Finding& finding, const LaunchReport& report, const Side& a,
                 std::uint64_t address);

/// The state shared by all the ways of investigating two runs that differ.
class Inquiry {
 public:
  /// Throws UnsupportedError if the code cannot be traced.
  Inquiry(Side& first, Side& second, const StepOptions& given, LaunchReport& compared);

  Side& a;
  Side& b;
  const StepOptions& options;
  LaunchReport& report;

  /// Throws TraceError if the side is a recording with no trace and no device here reproduces it.
  Timeline timeline_of(const Side& side, ptx::Detail detail) const;
  const std::shared_ptr<const ptx::TracedKernel>& kernel_of(const Side& side) const {
    return &side == &b ? kernel_b_ : kernel_a_;
  }

  /// With `worst`, it is in the element with the greatest error instead of the first.
  std::optional<std::uint64_t> differing_address(bool worst = false) const;
  void name_output(Finding& finding, std::uint64_t address) const {
    ptxstep::name_output(finding, report, a, address);
  }

  /// Returns the checkers' first finding of that kind, in either side's code.
  std::optional<Finding> checkers_find(FindingKind kind);

  /// Returns the checkers' most serious finding as a divergence, since a kernel with undefined
  /// behaviour may give any result.
  std::optional<Finding> broken_rule();

  /// Whether the checkers find a race, and either the builds synchronise differently or runs vary.
  bool may_differ_by_race();
  bool races_on_both_sides();

  bool inputs_differ() const;
  bool inputs_differ_only_in_initial_values() const;

  /// If false, the traces and the outputs come from different runs, and need not match.
  bool are_outputs_traced() const { return a.is_repeatable && b.is_repeatable; }

  /// Puts the finding ahead of the comparison's findings.
  void lead_with(Finding finding);
  void note(const std::string& text);

 private:
  std::shared_ptr<const ptx::TracedKernel> kernel_a_;
  std::shared_ptr<const ptx::TracedKernel> kernel_b_;
  std::optional<std::vector<Finding>> checked_;
  std::set<const Side*> racing_;
};

/// For when one side has no trace: blames the other side's store, or a step that feeds it.
void inquire_without_trace(Inquiry& inquiry);

/// For launches of different shapes: names the thread that stores the first difference in each.
void inquire_into_shapes(Inquiry& inquiry);

}  // namespace ptxstep
