#include "replay/operators/diff_operators.hpp"

#include <algorithm>
#include <map>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/operators/compare_operators.hpp"
#include "replay/operators/likely_cause.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {
namespace {

std::string name_run(const OperatorRun& run) {
  return fmt::format("{} (launch {})", run.name, run.first);
}

/// One snapshot's operators, and what is learnt of them on the way through.
class OperatorSide {
 public:
  explicit OperatorSide(const Snapshot& of) : snapshot(of), runs(list_operator_runs(of)) {}

  void note_writes(const LoadedOperator& step) {
    for (const auto& [launch, outcome, provenance] : step.launches) {
      for (std::size_t i = 0; outcome && i < launch.buffers.size(); ++i) {
        if (outcome->changed.contains(i)) {
          last_writes_[launch.buffers[i].name] = {&step.run, outcome->changed.at(i).digest()};
        }
      }
    }
  }

  /// The operator that last wrote the operand's buffer. Null if a copy has changed it since.
  const OperatorRun* writer_of(const Operand& operand) const {
    const auto found = last_writes_.find(operand.buffer);
    return found != last_writes_.end() && found->second.contents == operand.before.digest()
               ? found->second.run
               : nullptr;
  }

  bool is_unpaired(const OperatorRun* run) const { return std::ranges::count(unpaired, run) != 0; }

  const Snapshot& snapshot;
  const std::vector<OperatorRun> runs;
  std::vector<const OperatorRun*> unpaired;

 private:
  struct LastWrite {
    const OperatorRun* run = nullptr;
    Digest contents;
  };
  std::map<std::string, LastWrite> last_writes_;
};

class OperatorDiff {
 public:
  OperatorDiff(const Snapshot& a, const Snapshot& b, const CompareOptions& options,
               LaunchRange launches)
      : a_(a),
        b_(b),
        options_(options),
        launches_(checked_range(a, launches)),
        report_{.side_a = a.name(), .side_b = b.name(), .is_by_operator = true} {}

  Report run() {
    Progress progress("comparing", a_.runs.size(), "operators");
    for (const LaunchPair& pair : match_operator_runs(a_.runs, b_.runs)) {
      progress.advance(pair.a ? 1 : 0);
      take(pair);
    }
    std::ranges::sort(report_.launches, {}, &LaunchReport::launch);
    choose_first_cause();
    report_unpaired(a_, b_);
    report_unpaired(b_, a_);
    add_caveats_of_both(report_, a_.snapshot, b_.snapshot, launches_);
    return std::move(report_);
  }

 private:
  void take(const LaunchPair& pair) {
    std::optional<LoadedOperator> x;
    std::optional<LoadedOperator> y;
    if (pair.a) {
      x.emplace(a_.snapshot, a_.runs[*pair.a]);
    }
    if (pair.b) {
      y.emplace(b_.snapshot, b_.runs[*pair.b]);
    }
    const bool is_chosen = x ? x->run.first <= launches_.last && launches_.first < x->run.end
                             : launches_.is_everything();
    if (is_chosen && x && y) {
      compare_pair(*x, *y);
    } else if (is_chosen) {
      (x ? a_ : b_).unpaired.push_back(x ? &x->run : &y->run);
      report_lone_failures(x ? *x : *y);
    }
    if (x) {
      a_.note_writes(*x);
    }
    if (y) {
      b_.note_writes(*y);
    }
  }

  void add_report(LaunchReport report) {
    limit_.apply(report);
    has_differed_ = has_differed_ || report.verdict == Verdict::Differs;
    report_.launches.push_back(std::move(report));
  }

  static bool knows_an_output(const LoadedOperator& side) {
    return std::ranges::any_of(side.operands,
                               [](const Operand& each) { return each.is_output && each.is_held; });
  }

  /// Returns the first launch that failed or was cut short, counted from the operator's first.
  static std::optional<std::size_t> first_to_fail(const LoadedOperator& side) {
    for (std::size_t i = 0; i < side.launches.size(); ++i) {
      const std::optional<Outcome>& outcome = side.launches[i].outcome;
      if (!outcome || !failures_of(*outcome).empty()) {
        return i;
      }
    }
    return std::nullopt;
  }

  void compare_pair(const LoadedOperator& x, const LoadedOperator& y) {
    if (first_to_fail(x) || first_to_fail(y)) {
      add_report(report_of_failures(x, y));
    } else if (!knows_an_output(x) && !knows_an_output(y) &&
               x.launches.size() == y.launches.size()) {
      compare_by_launch(x, y);
    } else {
      OperatorComparison compared = compare_operators(x, y, options_);
      trace_inputs(compared);
      note_gaps(compared.report, x);
      note_gaps(compared.report, y);
      add_report(std::move(compared.report));
    }
  }

  static void note_gaps(LaunchReport& report, const LoadedOperator& side) {
    for (const RecordedLaunch& recorded : side.launches) {
      if (!recorded.launch.gaps.empty() && report.problem.empty()) {
        report.problem = "the snapshot lacks " + join(recorded.launch.gaps, ", ");
      }
    }
  }

  void compare_by_launch(const LoadedOperator& x, const LoadedOperator& y) {
    for (std::size_t i = 0; i < x.launches.size(); ++i) {
      const RecordedLaunch& of_a = x.launches[i];
      const RecordedLaunch& of_b = y.launches[i];
      LaunchReport report = compare_launches(
          x.run.first + i, {of_a.launch, of_a.outcome, a_.snapshot.origin().device, report_.side_a},
          {of_b.launch, of_b.outcome, b_.snapshot.origin().device, report_.side_b}, options_);
      if (x.run.first != y.run.first) {
        report.other_launch = y.run.first + i;
      }
      add_report(std::move(report));
    }
  }

  static LaunchReport report_of_failures(const LoadedOperator& x, const LoadedOperator& y) {
    const std::size_t in_x = first_to_fail(x).value_or(0);
    const std::size_t in_y = first_to_fail(y).value_or(0);
    LaunchReport report = begin_launch_report(x.run.first + in_x, x.launches[in_x].launch);
    report.code.second = y.launches[in_y].launch.code;
    if (report.launch != y.run.first + in_y) {
      report.other_launch = y.run.first + in_y;
    }
    for (const auto& [side, place] : {std::pair(&x, in_x), std::pair(&y, in_y)}) {
      const std::optional<Outcome>& outcome = side->launches[place].outcome;
      if (!outcome) {
        report.problem =
            fmt::format("{} was cut short while the kernel ran", side->snapshot.name());
        continue;
      }
      for (Finding finding : failures_of(*outcome)) {
        const auto same = std::ranges::find(
            report.findings, finding.message + "; in " + x.snapshot.name(), &Finding::message);
        if (side == &y && same != report.findings.end()) {
          same->message += " and in " + y.snapshot.name();
          continue;
        }
        finding.message += "; in " + side->snapshot.name();
        finding.site = side->run.site;
        if (side == &y) {
          report.code.place_in_second(finding);
        }
        report.add(std::move(finding));
      }
    }
    report.verdict = report.findings.empty() ? Verdict::NotChecked : Verdict::Faulted;
    report.notes.emplace_back("its tensors were not compared");
    return report;
  }

  void report_lone_failures(const LoadedOperator& side) {
    for (std::size_t i = 0; i < side.launches.size(); ++i) {
      for (Finding finding : failures_of(side.launches[i].outcome.value_or(Outcome{}))) {
        finding.launch = side.run.first + i;
        finding.kernel = side.kernels()[i];
        finding.site = side.run.site;
        finding.cause = "unmatched";
        finding.message = fmt::format("launch {} ({}), which only {} has, went wrong: {}: {}",
                                      side.run.first + i, side.run.name, side.snapshot.name(),
                                      to_string(finding.kind), finding.message);
        report_.unmatched.push_back(std::move(finding));
      }
    }
  }

  /// Says which operators wrote an input that differs. If it is the first difference, and one side
  /// fused what the other did not, those are where the two runs part.
  void trace_inputs(OperatorComparison& compared) {
    if (compared.inputs.empty()) {
      return;
    }
    const DifferingInput& input = compared.inputs.front();
    const OperatorRun* in_a = a_.writer_of(*input.a);
    const OperatorRun* in_b = b_.writer_of(*input.b);
    if (in_a == nullptr || in_b == nullptr) {
      return;
    }
    const std::string writers =
        in_a->name == in_b->name
            ? fmt::format("; {} wrote {}", name_run(*in_a), input.a->tensor.name)
            : fmt::format("; {} and {} wrote {}", name_run(*in_a), name_run(*in_b),
                          input.a->tensor.name);
    compared.report.prior.front().detail += writers;
    for (Finding& finding : compared.report.findings) {
      finding.message += writers;
    }
    if (!has_differed_ && (a_.is_unpaired(in_a) || b_.is_unpaired(in_b))) {
      report_fused(LoadedOperator(a_.snapshot, *in_a), LoadedOperator(b_.snapshot, *in_b),
                   input.figures, compared.report);
    }
  }

  void report_fused(const LoadedOperator& x, const LoadedOperator& y, BufferReport figures,
                    const LaunchReport& reader) {
    const auto earlier = std::ranges::find(report_.launches, x.run.first, &LaunchReport::launch);
    if (earlier != report_.launches.end()) {
      if (!earlier->findings.empty()) {
        return;
      }
      report_.launches.erase(earlier);
    }
    LaunchReport report = begin_operator_report(x, y);
    report.verdict = Verdict::Differs;
    figures.written = true;
    const std::string explanation = fmt::format(
        "what it wrote is {} of {} (launch {}), and no earlier output that was compared differs; "
        "{} wrote that with {}, so the runs diverge here or in an unpaired operator just before; "
        "{}",
        name_of(figures), reader.site.name, reader.launch, report_.side_b, y.run.name,
        is_within_rounding(figures)
            ? "the likely cause is fusion, which rounds at other points"
            : "the difference is more than the rounding of fused code gives");
    report.operators->explanation = explanation;
    Finding finding{.message = describe_difference(figures, report_.side_a, report_.side_b) + "; " +
                               explanation,
                    .cause = is_within_rounding(figures) ? "fusion" : "undetermined"};
    locate_difference(finding, figures);
    report.add(std::move(finding));
    report.buffers.push_back(std::move(figures));
    add_report(std::move(report));
  }

  /// The report leads with the first operator that went wrong by itself.
  void choose_first_cause() {
    const auto is_own_doing = [](const LaunchReport& each) {
      const bool has_other_inputs =
          std::ranges::count(each.prior, Cause::Inputs, &PriorDifference::cause) != 0;
      return each.verdict == Verdict::Faulted ||
             (each.verdict == Verdict::Differs && !has_other_inputs);
    };
    const auto first = std::ranges::find_if(report_.launches, is_own_doing);
    if (first == report_.launches.end()) {
      return;
    }
    report_.first_cause = first->launch;
    const auto earliest =
        std::ranges::find(report_.launches, Verdict::Differs, &LaunchReport::verdict);
    if (earliest < first) {
      report_.notes.push_back(
          fmt::format("launch {} differs earlier, but its inputs already did", earliest->launch));
    }
  }

  void report_unpaired(const OperatorSide& side, const OperatorSide& other) {
    const std::vector<const OperatorRun*>& lone = side.unpaired;
    // Operators after the end of an unfinished recording are not a difference between the programs.
    if (lone.empty() ||
        (!other.snapshot.is_finished() && lone.front() + lone.size() == &side.runs.back() + 1)) {
      return;
    }
    std::vector<std::string> names;
    names.reserve(lone.size());
    for (const OperatorRun* run : lone) {
      names.push_back(name_run(*run));
    }
    report_.unmatched.push_back(
        {.message =
             fmt::format("{} of {} {} no counterpart in {}: {}", counted(lone.size(), "operator"),
                         side.snapshot.name(), lone.size() == 1 ? "has" : "have",
                         other.snapshot.name(), join_at_most(names, ", ", 4)),
         .launch = lone.front()->first,
         .kernel = LoadedOperator(side.snapshot, *lone.front()).kernels().front(),
         .site = lone.front()->site,
         .count = lone.size(),
         .cause = "unmatched"});
  }

  OperatorSide a_;
  OperatorSide b_;
  const CompareOptions& options_;
  LaunchRange launches_;
  Report report_;
  KeptContentsLimit limit_;
  bool has_differed_ = false;
};

}  // namespace

Report diff_snapshots_by(LineUp line_up, const Snapshot& a, const Snapshot& b,
                         const CompareOptions& options, LaunchRange launches) {
  const bool has_views = !options.views.named.empty() || options.views.unnamed;
  if (line_up == LineUp::ByOperator) {
    if (has_views) {
      throw InputError("--as gives a view of a buffer, and --by operator compares only tensors");
    }
    for (const Snapshot* snapshot : {&a, &b}) {
      if (!snapshot->has_operators()) {
        throw InputError(
            "--by operator: no launch of {} belongs to a framework's operator; use --by launch",
            snapshot->name());
      }
    }
  } else if (line_up == LineUp::ByLaunch || has_views || !a.has_operators() || !b.has_operators()) {
    return diff_snapshots(a, b, options, launches);
  }
  return OperatorDiff(a, b, options, launches).run();
}

}  // namespace ptxstep
