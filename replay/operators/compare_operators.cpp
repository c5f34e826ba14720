#include "replay/operators/compare_operators.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "replay/diff/printed_difference.hpp"
#include "replay/operators/likely_cause.hpp"
#include "replay/operators/shared_elements.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_tensors_listed = 3;

class OperatorComparer {
 public:
  OperatorComparer(const LoadedOperator& a, const LoadedOperator& b, const CompareOptions& options)
      : a_(a), b_(b), options_(options), result_{begin_operator_report(a, b)} {}

  OperatorComparison run() {
    for (const Operand& operand : a_.operands) {
      compare_input(operand, b_.find(operand.key));
    }
    note_operands_only_in(a_, b_);
    note_operands_only_in(b_, a_);
    for (const Operand& operand : a_.operands) {
      const Operand* other = b_.find(operand.key);
      if (other != nullptr && (operand.is_output || other->is_output)) {
        compare_output(operand, *other);
      }
    }
    compare_what_was_printed();
    note_other_writes(a_);
    note_other_writes(b_);
    give_verdict();
    return std::move(result_);
  }

 private:
  LaunchReport& report() { return result_.report; }

  std::string describe_both(const Operand& x, const Operand& y) const {
    return fmt::format("{} is {} in {} and {} in {}", x.tensor.name, describe_shape(x.tensor),
                       a_.snapshot.name(), describe_shape(y.tensor), b_.snapshot.name());
  }

  BufferReport figures_for(const Operand& x, const Operand& y, const SharedElements& shared,
                           const PairedContents& contents) const {
    const TypedView typed{plain_view(x.tensor.type), TypeOrigin::Tensor};
    const BoundView bound(typed.view, x.buffer, contents.a, {});
    BufferReport figures{x.buffer, y.buffer, typed,
                         compare(bound, bound.over(contents.b), options_.tolerance)};
    if (options_.keeps_contents) {
      figures.contents = std::make_shared<const KeptContents>(
          KeptContents{bound, contents.b, {}, options_.tolerance});
    }
    set_compared_tensor(figures, {x.tensor, y.tensor}, shared.shape(), x.start);
    return figures;
  }

  void compare_input(const Operand& x, const Operand* y) {
    if (y == nullptr || !x.is_input || !y->is_input) {
      return;
    }
    const std::optional<SharedElements> shared = SharedElements::of(x, *y);
    if (!shared) {
      other_work_.push_back(describe_both(x, *y));
      return;
    }
    has_other_rows_ = has_other_rows_ || shared->is_part();
    if (!x.is_held || !y->is_held) {
      unseen_inputs_.push_back(x.tensor.name);
      return;
    }
    if (shared->began_with_same_bytes()) {
      return;
    }
    const PairedContents contents = shared->before();
    if (!contents.differ()) {
      return;
    }
    BufferReport figures = figures_for(x, *y, *shared, contents);
    if (figures.comparison.count != 0) {
      result_.inputs.push_back({&x, y, std::move(figures)});
    } else {
      has_tolerated_inputs_ = true;
    }
  }

  void note_operands_only_in(const LoadedOperator& side, const LoadedOperator& other) {
    for (const Operand& operand : side.operands) {
      if (other.find(operand.key) != nullptr) {
        continue;
      }
      if (operand.is_input) {
        other_work_.push_back(
            fmt::format("only {} passes it {}", side.snapshot.name(), operand.tensor.name));
      } else if (operand.before != operand.after) {
        report().notes.push_back(fmt::format("only {} has the output {}, so it was not compared",
                                             side.snapshot.name(), operand.tensor.name));
      }
    }
  }

  void compare_output(const Operand& x, const Operand& y) {
    if (!x.is_held && !y.is_held) {
      return;
    }
    if (!x.is_held || !y.is_held) {
      uncompared_.push_back(fmt::format("no launch of {} reaches {}",
                                        (x.is_held ? b_ : a_).snapshot.name(), x.tensor.name));
      return;
    }
    const std::optional<SharedElements> shared = SharedElements::of(x, y);
    if (!shared) {
      uncompared_.push_back(describe_both(x, y));
      return;
    }
    ++compared_outputs_;
    const PairedContents after = shared->after();
    if (!after.differ()) {
      return;
    }
    // Two results of different work are bound to differ, and that is no finding.
    if (!other_work_.empty()) {
      uncompared_.push_back(fmt::format("{} is not the same result on both sides, since {}",
                                        x.tensor.name, other_work_.front()));
      return;
    }
    if (has_other_rows_ && !shared->is_part()) {
      uncompared_.push_back(x.tensor.name + " is made from rows that only one side has");
      return;
    }
    BufferReport figures = figures_for(x, y, *shared, after);
    // An output that the operator leaves alone holds whatever the pool held.
    figures.written = any_written_difference(shared->before(), after, size_of(x.tensor.type),
                                             [](const PairedContents&) { return true; });
    if (figures.written) {
      report().buffers.push_back(std::move(figures));
    } else if (!x.is_input) {
      report().notes.push_back(
          fmt::format("{} differs only in elements that neither side changed", x.tensor.name));
    }
  }

  void compare_what_was_printed() {
    for (std::size_t i = 0; launch_same_kernels(a_, b_) && i < a_.launches.size(); ++i) {
      const std::string name_a = a_.snapshot.name();
      const std::string name_b = b_.snapshot.name();
      const RecordedLaunch& x = a_.launches[i];
      const RecordedLaunch& y = b_.launches[i];
      PrintedComparison printed =
          compare_printed({x.launch, x.outcome, a_.snapshot.origin().device, name_a},
                          {y.launch, y.outcome, b_.snapshot.origin().device, name_b});
      if (printed.difference && !printed_difference_) {
        printed_difference_ = std::move(printed.difference);
      }
      if (!printed.problem.empty()) {
        uncompared_.push_back(printed.problem);
      }
    }
  }

  /// A library's other writes go to its workspaces. A user's kernel may follow a table of pointers.
  void note_other_writes(const LoadedOperator& side) {
    if (const auto& step = side.launches.front().launch.op; !step || !is_one_kernel(*step)) {
      return;
    }
    for (const auto& [launch, outcome, provenance] : side.launches) {
      for (std::size_t i = 0; outcome && i < launch.buffers.size(); ++i) {
        const Buffer& buffer = launch.buffers[i];
        if (outcome->changed.contains(i) && !is_margin(buffer) &&
            tensors_in(launch, buffer).empty()) {
          uncompared_.push_back(fmt::format(
              "in {} it wrote {}, which holds none of its arguments; --by launch compares that",
              side.snapshot.name(), buffer.name));
        }
      }
    }
  }

  LikelyCause explain(const BufferReport& output) const {
    if (has_tolerated_inputs_) {
      return {"inputs", "its inputs differ within the tolerance, and its outputs beyond it"};
    }
    LikelyCause cause = find_likely_cause(a_, b_, output, has_other_rows_);
    cause.text =
        fmt::format("its inputs agree{}{}, and its outputs do not; the likely cause is {}",
                    has_other_rows_ ? " in the rows that both have" : "",
                    unseen_inputs_.empty()
                        ? ""
                        : fmt::format(" (but {} could not be compared)",
                                      join_at_most(unseen_inputs_, ", ", max_tensors_listed)),
                    cause.text);
    return cause;
  }

  void add_difference(const BufferReport& figures, const std::string& cause,
                      const std::string& why) {
    Finding finding{
        .message =
            describe_difference(figures, a_.snapshot.name(), b_.snapshot.name()) + "; " + why,
        .cause = cause};
    locate_difference(finding, figures);
    report().add(std::move(finding));
  }

  void add_prior_inputs() {
    std::vector<std::string> details;
    details.reserve(result_.inputs.size());
    for (const DifferingInput& input : result_.inputs) {
      details.push_back(describe_first_values(input.figures));
    }
    if (!details.empty()) {
      report().prior.push_back({Cause::Inputs, join_at_most(details, ", ", max_tensors_listed)});
    }
  }

  void add_output_differences() {
    LikelyCause cause{"inputs", describe_causes(report().prior)};
    for (const BufferReport& output : report().buffers) {
      if (output.comparison.count == 0) {
        continue;
      }
      if (report().findings.empty() && report().prior.empty()) {
        cause = explain(output);
        report().operators->explanation = cause.text;
      }
      add_difference(output, cause.name, cause.text);
    }
    if (printed_difference_) {
      printed_difference_->cause = report().prior.empty() ? "launch" : "inputs";
      report().add(std::move(*printed_difference_));
    }
  }

  void give_verdict() {
    // What an operator overwrote with the same result on both sides was not an input after all.
    if (report().buffers.empty() && uncompared_.empty()) {
      std::erase_if(result_.inputs, [](const DifferingInput& input) { return input.a->is_output; });
    }
    add_prior_inputs();
    add_output_differences();
    if (compared_outputs_ == 0 && uncompared_.empty()) {
      uncompared_.emplace_back("no launch reaches an output that both sides have");
    }
    report().problem = join_at_most(uncompared_, "; ", max_tensors_listed);
    if (!report().findings.empty()) {
      report().verdict = Verdict::Differs;
    } else if (!report().problem.empty()) {
      report().verdict = Verdict::NotChecked;
    } else if (!result_.inputs.empty()) {
      report().verdict = Verdict::InputsDiffer;
      for (const DifferingInput& input : result_.inputs) {
        add_difference(input.figures, "inputs",
                       "it already differed before the operator, and changed none of its outputs");
        report().buffers.push_back(input.figures);
      }
    } else {
      report().verdict = report().buffers.empty() ? Verdict::Same : Verdict::WithinTolerance;
    }
    if (has_other_rows_) {
      report().notes.emplace_back("the shapes differ, so only the rows in common were compared");
    }
  }

  const LoadedOperator& a_;
  const LoadedOperator& b_;
  const CompareOptions& options_;
  OperatorComparison result_;
  std::vector<std::string> other_work_;     ///< Signs that the two compute different things.
  std::vector<std::string> unseen_inputs_;  ///< Those that one side's launches do not reach.
  std::vector<std::string> uncompared_;
  std::optional<Finding> printed_difference_;
  std::size_t compared_outputs_ = 0;
  bool has_other_rows_ = false;
  bool has_tolerated_inputs_ = false;
};

}  // namespace

LaunchReport begin_operator_report(const LoadedOperator& a, const LoadedOperator& b) {
  LaunchReport report = begin_launch_report(a.run.first, a.launches.front().launch);
  report.code.second = b.launches.front().launch.code;
  report.operators = {a.kernels(), b.kernels(), b.run.site};
  if (a.run.first != b.run.first) {
    report.other_launch = b.run.first;
  }
  return report;
}

OperatorComparison compare_operators(const LoadedOperator& a, const LoadedOperator& b,
                                     const CompareOptions& options) {
  return OperatorComparer(a, b, options).run();
}

}  // namespace ptxstep
