#pragma once

#include "investigate/step/step.hpp"
#include "investigate/step/timeline.hpp"

namespace ptxstep {

/// What is known of two differing runs, whichever way they are then looked into.
class Inquiry {
 public:
  /// Throws UnsupportedError if the code cannot be traced.
  Inquiry(Side& first, Side& second, const StepOptions& given, LaunchReport& compared);

  Side& a;
  Side& b;
  const StepOptions& options;
  LaunchReport& report;

  /// Throws TraceError for a recording that holds no trace, and that no device here reproduces.
  Timeline timeline_of(const Side& side, ptx::Detail detail) const;
  const std::shared_ptr<const ptx::TracedKernel>& kernel_of(const Side& side) const {
    return &side == &b ? kernel_b_ : kernel_a_;
  }

  /// The first byte that differs in the first differing element, as the first side addresses it.
  /// With `worst`, in the element with the greatest error.
  std::optional<std::uint64_t> differing_address(bool worst = false) const;
  /// Sets the buffer and the element.
  void name_output(Finding& finding, std::uint64_t address) const;

  /// The first finding of that kind that the checkers make, on either side's code.
  std::optional<Finding> checkers_find(FindingKind kind);

  /// The checkers' gravest finding, as a divergence. A kernel that breaks the rules may give
  /// anything.
  std::optional<Finding> broken_rule();

  /// Whether the checkers find a race, where the builds synchronise differently or runs vary.
  bool may_differ_by_race();
  bool races_on_both_sides();

  bool inputs_differ() const;
  bool inputs_differ_only_in_initial_values() const;

  /// If not, a trace is of another run than the outputs, and cannot account for them.
  bool are_outputs_traced() const { return a.is_repeatable && b.is_repeatable; }

  /// Puts it ahead of the comparison's findings.
  void lead_with(Finding finding);
  void note(const std::string& text);

 private:
  std::shared_ptr<const ptx::TracedKernel> kernel_a_;
  std::shared_ptr<const ptx::TracedKernel> kernel_b_;
  std::optional<std::vector<Finding>> checked_;
  std::set<const Side*> racing_;
};

/// With no trace of one side: blames the store that the other side makes, or a step behind it.
void inquire_without_trace(Inquiry& inquiry);

/// For launches of different shapes: names the thread that stores the first difference in each.
void inquire_into_shapes(Inquiry& inquiry);

}  // namespace ptxstep
