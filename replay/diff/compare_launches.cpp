#include "replay/diff/compare_launches.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "replay/diff/code_difference.hpp"
#include "replay/diff/compare_buffers.hpp"
#include "replay/diff/printed_difference.hpp"
#include "replay/diff/prior_differences.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

class LaunchComparison {
 public:
  LaunchComparison(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                   const CompareOptions& options, ComparisonCache& cache)
      : a_(a),
        b_(b),
        options_(options),
        cache_(cache),
        matching_(a.launch, b.launch),
        report_(begin_launch_report(number, a.launch)) {}

  LaunchReport run() {
    report_.code.second = b_.launch.code;
    find_prior_differences();
    if (!a_.outcome || !b_.outcome) {
      report_missing_outcome();
    } else if (a_.outcome->fault || b_.outcome->fault) {
      report_faults();
    } else {
      compare_buffers();
    }
    add_what_the_devices_found();
    return std::move(report_);
  }

 private:
  void add_prior(Cause cause, const std::optional<std::string>& detail) {
    if (detail) {
      report_.prior.push_back({cause, *detail});
    }
  }

  bool may_be_read(std::size_t buffer) {
    if (may_be_read_.empty()) {
      may_be_read_ = buffers_that_may_be_read(a_.launch);
    }
    return may_be_read_[buffer];
  }

  void find_prior_differences() {
    add_prior(Cause::Code, code_difference(a_.launch, a_.device, b_.launch, b_.device));
    add_prior(Cause::Shape, shape_difference(a_.launch.shape, b_.launch.shape));
    add_prior(Cause::Parameters, parameter_difference(a_.launch, b_.launch, matching_));
    std::vector<std::string> inputs;

    for (std::size_t i = 0; i < a_.launch.buffers.size(); ++i) {
      const auto j = matching_.in_b(i);
      if (!j || a_.launch.buffers[i].contents == b_.launch.buffers[*j].contents) {
        continue;
      }
      if (auto detail = may_be_read(i) ? compare_buffer_inputs(buffer_pair(i, *j)) : std::nullopt) {
        inputs.push_back(std::move(*detail));
      }
    }
    constexpr std::size_t max_listed = 3;
    add_prior(Cause::Inputs, inputs.empty()
                                 ? std::nullopt
                                 : std::optional(join_at_most(inputs, ", ", max_listed)));
  }

  void add_difference(Finding finding, bool is_output) {
    finding.kind = FindingKind::Difference;
    if (is_output) {
      finding.cause = report_.prior.empty() ? "launch" : to_string(report_.prior.front().cause);
      finding.message += "; " + describe_causes(report_.prior);
      report_.add(std::move(finding));
    } else {
      finding.cause = to_string(Cause::Inputs);
      finding.message += "; it already differed before the launch, and changed none of its outputs";
      unwritten_differences_.push_back(std::move(finding));
    }
  }

  void add_buffer_report(BufferReport buffer) {
    const Comparison& figures = buffer.comparison;
    if (const auto& first = figures.first) {
      Finding finding;
      finding.message = fmt::format(
          "{} of {} of {} differ{}{}, first {}: {} in {} and {} in {}", figures.count,
          counted(figures.elements, "element"), name_of(buffer), figures.count == 1 ? "s" : "",
          describe_outside(buffer), describe_first(buffer), first->a, a_.label, first->b, b_.label);
      if (buffer.typed.origin == TypeOrigin::Guess) {
        finding.message += ", read as " + describe(buffer.typed);
      }
      locate_difference(finding, buffer);
      add_difference(std::move(finding), buffer.written);
    } else if (figures.tolerated != 0 && buffer.written) {
      report_.notes.push_back(
          fmt::format("{} differs within the tolerance, by at most {:.4g} ({} ULP)",
                      name_of(buffer), figures.max_absolute, figures.max_ulp));
    }
    if (figures.first && buffer.written && !options_.tolerance.is_exact() &&
        is_integer(buffer.typed.view.type)) {
      report_.notes.push_back(
          fmt::format("{} holds integers, and no tolerance applies to those", name_of(buffer)));
    }
    report_.buffers.push_back(std::move(buffer));
  }

  BufferPair buffer_pair(std::size_t i, std::size_t j) const {
    return {a_, b_, i, j, options_, matching_, cache_, views_of_a_};
  }

  /// Returns false for a variable that differs, but that the launches neither wrote nor can read.
  bool report_differing_contents(std::size_t i, std::size_t j, const PairedContents& after) {
    const auto counts_unwritten = [&] {
      return !a_.launch.buffers[i].is_variable() || may_be_read(i);
    };
    const auto parts = compare_buffer_outputs(buffer_pair(i, j), after, counts_unwritten);
    if (!parts) {
      return false;
    }
    for (const BufferReport& part : *parts) {
      add_buffer_report(part);
    }
    if (parts->size() == 1 && parts->front().comparison.differing_bytes_outside != 0) {
      const BufferReport& inside = parts->front();
      report_.notes.push_back(
          fmt::format("{} of {} outside its view {} already differed, and neither side wrote there",
                      counted(inside.comparison.differing_bytes_outside, "byte"), inside.name,
                      to_string(inside.typed.view)));
    }
    return true;
  }

  void compare_pair(std::size_t i, std::size_t j) {
    const Buffer& x = a_.launch.buffers[i];
    const Buffer& y = b_.launch.buffers[j];
    const Blob& whole_a = a_.outcome->contents_after(a_.launch, i);
    const Blob& whole_b = b_.outcome->contents_after(b_.launch, j);
    const PairedContents after = pair_contents(whole_a, whole_b, matching_);
    if (after.differ() && !report_differing_contents(i, j, after)) {
      return;
    }
    if (x.size() != y.size()) {
      const bool written = x.size() > y.size() ? differ_from_offset(whole_a, x.contents, y.size())
                                               : differ_from_offset(whole_b, y.contents, x.size());
      add_difference(
          {.message = fmt::format("{} has {} in {} and {} in {}", x.name, counted(x.size(), "byte"),
                                  a_.label, y.size(), b_.label),
           .buffer = x.name},
          written);
    }
  }

  void report_unmatched(const LaunchSide& side, std::size_t buffer, const LaunchSide& other) {
    const std::string& name = side.launch.buffers[buffer].name;
    // A write to a margin is among the outcome's own findings.
    if (side.outcome->changed.contains(buffer) &&
        side.launch.buffers[buffer].bounds != Bounds::Margin) {
      add_difference({.message = fmt::format("in {} it wrote to {}, which has no counterpart in {}",
                                             side.label, name, other.label),
                      .buffer = name},
                     true);
    }
  }

  void compare_buffers() {
    for (std::size_t i = 0; i < a_.launch.buffers.size(); ++i) {
      if (const auto j = matching_.in_b(i)) {
        compare_pair(i, *j);
      } else {
        report_unmatched(a_, i, b_);
      }
    }
    for (std::size_t j = 0; j < b_.launch.buffers.size(); ++j) {
      if (!matching_.in_a(j)) {
        report_unmatched(b_, j, a_);
      }
    }
    PrintedComparison printed = compare_printed(a_, b_);
    if (printed.difference) {
      add_difference(std::move(*printed.difference), true);
    }
    report_.problem = printed.problem;
    if (!report_.findings.empty()) {
      report_.verdict = Verdict::Differs;
    } else if (!report_.problem.empty()) {
      report_.verdict = Verdict::NotChecked;
    } else if (!unwritten_differences_.empty()) {
      report_.verdict = Verdict::InputsDiffer;
      for (Finding& finding : unwritten_differences_) {
        report_.add(std::move(finding));
      }
    } else {
      const bool any_tolerated = std::ranges::any_of(
          report_.buffers, [](const BufferReport& each) { return each.comparison.tolerated != 0; });
      const Verdict exact = report_.buffers.empty() ? Verdict::Same : Verdict::SameInViews;
      report_.verdict = any_tolerated ? Verdict::WithinTolerance : exact;
      if (!report_.prior.empty() && report_.verdict == Verdict::Same) {
        report_.notes.push_back("the results are the same, though " +
                                describe_causes(report_.prior));
      }
    }
  }

  void add_found_in(const LaunchSide& side, Finding finding) {
    if (&side == &b_) {
      report_.code.place_in_second(finding);
    }
    report_.add(std::move(finding));
  }

  void report_missing_outcome() {
    const LaunchSide& other = a_.outcome ? a_ : b_;
    report_.verdict = Verdict::NotChecked;
    report_.problem =
        fmt::format("there is no outcome to compare with: {} was cut short while the kernel ran",
                    a_.outcome ? b_.label : a_.label);
    if (other.outcome && other.outcome->fault) {
      report_.verdict = Verdict::Faulted;
      add_found_in(other, *other.outcome->fault);
    }
  }

  void report_faults() {
    const std::optional<Finding>& fault_a = a_.outcome->fault;
    const std::optional<Finding>& fault_b = b_.outcome->fault;
    report_.verdict = Verdict::Faulted;
    // Prefer the CPU's report of a fault, which has more detail than a GPU's.
    const bool prefer_a =
        fault_a &&
        (!fault_b || (fault_a->kind == fault_b->kind && fault_a->thread && !fault_b->thread));
    const LaunchSide& other = prefer_a ? b_ : a_;
    Finding finding = prefer_a ? *fault_a : *fault_b;
    if (!other.outcome->fault) {
      finding.message +=
          fmt::format("; only in {}, not in {}", prefer_a ? a_.label : b_.label, other.label);
      finding.message += report_.prior.empty() ? "" : "; " + describe_causes(report_.prior);
    } else if (fault_a->kind == fault_b->kind) {
      report_.notes.push_back(
          fmt::format("{} and {} have the same kind of fault", a_.label, b_.label));
    } else {
      report_.notes.push_back(fmt::format("{} has another fault: {}", a_.label, fault_a->message));
    }
    add_found_in(prefer_a ? a_ : b_, std::move(finding));
  }

  void add_what_the_devices_found() {
    const LaunchSide& finder = b_.outcome && !b_.outcome->findings.empty() ? b_ : a_;
    if (finder.outcome && !finder.outcome->findings.empty()) {
      std::vector<Finding> differences = std::exchange(report_.findings, {});
      // A checker's finding replaces the device's less detailed report of the same fault.
      std::erase_if(differences, [&](const Finding& each) {
        return std::ranges::any_of(finder.outcome->findings, [&](const Finding& found) {
          return found.has_instruction() &&
                 (found.kind == each.kind ||
                  (finder.outcome->lists_fault() && each.kind == FindingKind::OutOfBounds));
        });
      });
      for (Finding finding : finder.outcome->findings) {
        finding.message += finder.is_fresh ? "" : "; in " + finder.label;
        add_found_in(finder, std::move(finding));
      }
      std::ranges::move(differences, std::back_inserter(report_.findings));
      report_.verdict = report_.verdict == Verdict::Differs ? Verdict::Differs : Verdict::Faulted;
    }
    for (const LaunchSide* side : {&a_, &b_}) {
      if (side->outcome && report_.verdict == Verdict::Differs) {
        std::ranges::copy_if(
            side->outcome->notes, std::back_inserter(report_.notes),
            [&](const std::string& note) { return std::ranges::count(report_.notes, note) == 0; });
      }
      if (!side->launch.gaps.empty() && report_.problem.empty()) {
        report_.problem = "the snapshot lacks " + join(side->launch.gaps, ", ");
      }
    }
  }

  const LaunchSide& a_;
  const LaunchSide& b_;
  const CompareOptions& options_;
  ComparisonCache& cache_;
  mutable LaunchViews views_of_a_{a_.launch, options_.views};
  BufferMatching matching_;
  LaunchReport report_;
  std::vector<Finding> unwritten_differences_;
  std::vector<bool> may_be_read_;
};

}  // namespace

LaunchReport begin_launch_report(std::uint64_t number, const Launch& launch) {
  LaunchReport report{
      .launch = number, .kernel = display_name(launch.kernel), .shape = launch.shape};
  report.code.first = launch.code;
  if (launch.op) {
    report.site = launch.op->site;
  }
  return report;
}

LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options) {
  ComparisonCache cache;
  return compare_launches(number, a, b, options, cache);
}

LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options, ComparisonCache& cache) {
  return LaunchComparison(number, a, b, options, cache).run();
}

}  // namespace ptxstep
