#include "investigate/step/stepper.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "investigate/step/describe.hpp"
#include "investigate/step/edit_blame.hpp"
#include "investigate/step/live_tracer.hpp"
#include "investigate/step/machine_step.hpp"
#include "investigate/step/places.hpp"
#include "investigate/step/unexplained.hpp"
#include "investigate/step/walk.hpp"

namespace ptxstep {
namespace {

LaunchReport compare_sides(std::uint64_t number, const Side& a, const Side& b,
                           const CompareOptions& options) {
  const std::optional<Outcome> of_a = a.outcome;
  const std::optional<Outcome> of_b = b.outcome;
  return compare_launches(number, {a.launch, of_a, a.info, a.label},
                          {b.launch, of_b, b.info, b.label}, options);
}

/// Adds the thread and instruction to a GPU's fault. On failure, returns the reason.
std::optional<std::string> locate_fault(Side& side) {
  const std::optional<Finding>& fault = side.outcome.fault;
  if (!fault || fault->ptx_line || !side.device || fault->kind == FindingKind::Hang) {
    return std::nullopt;
  }
  if (!side.launch.code->has_ptx()) {
    side.device->explain_fault(side.launch, side.outcome);
    return side.outcome.caveats.empty() ? std::nullopt : std::optional(side.outcome.caveats.back());
  }
  try {
    if (auto located =
            LiveTracer(side, traced_kernel_of(side.launch), ptx::Detail::Memory).locate_fault()) {
      side.outcome.fault = std::move(located);
      return std::nullopt;
    }
    return fmt::format("the fault on {} is at no load, store, atomic or trap that can be traced",
                       side.label);
  } catch (const TraceError& error) {
    return error.what();
  } catch (const UnsupportedError& error) {
    return error.what();
  }
}

/// Notes whether recompiling the PTX, rather than tracing it, is what changes the result.
void compare_with_fresh_build(Inquiry& inquiry, const Side& side, const Side& other) {
  // The driver cannot be told not to fuse.
  if (!side.device || side.info.kind != "gpu" || forbids_contraction(*side.launch.code)) {
    return;
  }
  Launch launch = side.launch;
  std::vector<std::string> notes;
  launch.code = side.device->adapt(
      std::make_shared<const Code>(Code{.name = launch.code->name, .ptx = launch.code->ptx}),
      notes);
  const Outcome fresh = side.device->run(launch);
  if (is_same_result(fresh, side.outcome)) {
    inquiry.note(
        fmt::format("a fresh build of the PTX, untraced, gives the same result on {}", side.label));
  } else if (is_same_result(fresh, other.outcome)) {
    inquiry.note(
        fmt::format("a fresh build of the PTX agrees with {}, and the captured binary does not: "
                    "the difference lies after the PTX",
                    other.label));
  }
}

/// Puts the findings first in the report. Returns false if there are none.
bool lead_with_all(Inquiry& inquiry, std::vector<Finding> findings) {
  for (std::size_t i = findings.size(); i-- > 0;) {
    inquiry.lead_with(std::move(findings[i]));
  }
  return !findings.empty();
}

class TracedInquiry {
 public:
  TracedInquiry(Inquiry& inquiry, ptx::Detail detail)
      : inquiry_(inquiry),
        a_(inquiry.timeline_of(inquiry.a, detail)),
        b_(inquiry.timeline_of(inquiry.b, detail)),
        sides_(a_, b_) {}

  /// Returns false if the traces show no difference.
  bool run() {
    for (Timeline* side : {&a_, &b_}) {
      if (side->tracer().is_light() && !side->side().device) {
        inquiry_.note(
            fmt::format("{} holds a light trace, of accesses to memory alone", side->side().label));
      }
    }
    if (inquiry_.a.outcome.fault || inquiry_.b.outcome.fault) {
      follow_fault(inquiry_.a.outcome.fault ? a_ : b_);
      // Hangs and some faults leave no trace to follow, but an edit may still explain them.
      if (!has_sought_edit_) {
        lead_with_edit(std::nullopt);
      }
      return true;
    }
    const std::optional<Divergence> first = find_first();
    if (lead_with_edit(first)) {
      return true;
    }
    if (!first) {
      return false;
    }
    // A plain store in an untraced block may race with the atomics, so ask the checkers.
    const bool is_in_doubt =
        first->kind == DivergenceClass::Atomics || first->kind == DivergenceClass::Undetermined;
    if (auto finding = is_in_doubt ? inquiry_.broken_rule() : std::nullopt) {
      inquiry_.lead_with(std::move(*finding));
    } else if (inquiry_.options.only_unexplained && is_allowed(first->kind)) {
      go_past(describe_divergence(*first, &a_, &b_));
    } else {
      inquiry_.lead_with(describe(*first));
    }
    return true;
  }

 private:
  template <typename Start>
  std::optional<Divergence> walk_from(const Start& start) {
    Walk walk(sides_, [this] { return inquiry_.checkers_find(FindingKind::Race).has_value(); });
    start(walk);
    const std::vector<Divergence> all = walk.finish();
    symptom_ = walk.symptom();
    return all.empty() ? std::nullopt : std::optional(held_against_inputs(all.front()));
  }

  /// The walk may pair different parameters or constants of two builds, so it may blame the inputs
  /// only if they do differ.
  Divergence held_against_inputs(Divergence divergence) const {
    if (divergence.kind == DivergenceClass::Inputs && !sides_.is_one_build() &&
        !inquiry_.inputs_differ()) {
      divergence.kind = DivergenceClass::Undetermined;
      divergence.why = "the builds read different parts of the same inputs here";
    }
    return divergence;
  }

  /// Puts findings for the edited lines first. Returns false if no edit is blamed.
  bool lead_with_edit(const std::optional<Divergence>& first,
                      std::optional<std::uint64_t> faulting_thread = std::nullopt) {
    has_sought_edit_ = true;
    TraceEvidence evidence{&sides_, first, faulting_thread};
    if (!faulting_thread && first) {
      evidence.thread = (first->a ? first->a : first->b)->event.thread;
    } else if (!faulting_thread && !diverging_.threads.empty()) {
      evidence.thread = diverging_.threads[0];
    }
    std::vector<Finding> findings = blame_edit(inquiry_, evidence);
    if (!findings.empty()) {
      add_symptom(findings.front());
      findings.front().message += faulting_thread ? "; it leads to the fault" : "";
    }
    return lead_with_all(inquiry_, std::move(findings));
  }

  std::optional<Divergence> find_first() {
    if (sides_.has_same_addresses()) {
      diverging_ = compare_hashes(a_.tracer().hashes(), b_.tracer().hashes(), a_.block_size(), 1);
    }
    std::optional<Divergence> found;
    // With a tolerance, most threads that diverge are of no interest.
    if (!diverging_.threads.empty() &&
        (inquiry_.options.compare.tolerance.is_exact() || !inquiry_.are_outputs_traced())) {
      found = walk_from([&](Walk& walk) { walk.start_from_thread(diverging_.threads[0], 1); });
    }
    if (const auto address = found ? std::nullopt : inquiry_.differing_address()) {
      found = walk_from([&](Walk& walk) { walk.start_from_output(*address); });
    }
    if (!found && !diverging_.threads.empty()) {
      found = walk_from([&](Walk& walk) { walk.start_from_hidden_stores(diverging_.threads[0]); });
    }
    return found;
  }

  Finding describe(const Divergence& divergence) const {
    Finding finding = describe_divergence(divergence, &a_, &b_);
    add_symptom(finding);
    return finding;
  }

  void add_symptom(Finding& finding) const {
    if (symptom_) {
      inquiry_.name_output(finding, symptom_->address);
    }
    if (diverging_.thread_count != 0) {
      inquiry_.note(fmt::format("the stores of {} in {} differ",
                                counted(diverging_.thread_count, "thread"),
                                counted(diverging_.block_count, "block")));
    }
  }

  void go_past(const Finding& first) {
    symptom_.reset();
    if (const auto found = find_unexplained(inquiry_, sides_)) {
      if (const Divergence held = held_against_inputs(*found); !lead_with_edit(held)) {
        inquiry_.lead_with(describe(held));
      }
      return;
    }
    LaunchReport& report = inquiry_.report;
    report.findings.clear();
    report.verdict = report.problem.empty() ? Verdict::Explained : Verdict::NotChecked;
    inquiry_.note(fmt::format("the first difference, at {}line {}: {}", first.line ? "" : "PTX ",
                              first.line.value_or(first.ptx_line.value_or(0)), first.message));
    // The audit trusts loaded values, so a race or an uninitialized read would otherwise pass.
    for (const FindingKind kind : {FindingKind::Uninitialized, FindingKind::Race}) {
      if (auto finding = inquiry_.checkers_find(kind)) {
        report.verdict = Verdict::Faulted;
        inquiry_.lead_with(std::move(*finding));
      }
    }
  }

  void follow_fault(Timeline& side) {
    const Finding& fault = *side.side().outcome.fault;
    const auto thread = thread_of(side.side().launch.shape, fault);
    if (!thread || fault.kind == FindingKind::Hang ||
        *thread / side.block_size() >= side.side().launch.shape.grid.volume()) {
      return;
    }
    side.trace_around(*thread);
    std::optional<EventRef> faulting;
    for (EventRef at{*thread, 0}; at.index < side.history(*thread).size(); ++at.index) {
      const ptx::Event& event = side.event(at);
      if (side.site(at).origin.ptx_line == fault.ptx_line && event.is_executed &&
          (!fault.address || (!faulting && event.address == fault.address->value))) {
        faulting = at;
      }
    }
    if (!faulting) {
      return;
    }
    for (Finding& finding : inquiry_.report.findings) {
      if (finding.ptx_line == fault.ptx_line && finding.steps.empty()) {
        finding.steps = describe_steps_behind(side, *faulting, finding.file,
                                              side.site(*faulting).accesses_memory());
      }
    }
    if (inquiry_.a.outcome.fault && inquiry_.b.outcome.fault) {
      return;
    }
    sides_.trace_around(*thread);
    const auto found = walk_from([&](Walk& walk) { walk.start_from_fault(side, *faulting); });
    if (!lead_with_edit(found, thread) && found && found->rank != Divergence::Rank::Placement) {
      Finding finding = describe(*found);
      finding.message += "; it leads to the fault";
      inquiry_.lead_with(std::move(finding));
    }
  }

  Inquiry& inquiry_;
  Timeline a_;
  Timeline b_;
  Pairing sides_;
  HashDifference diverging_;
  std::optional<Location> symptom_;
  bool has_sought_edit_ = false;
};

/// On the CPU, tracing changes a result only if blocks race, which an edited index can cause. A
/// trace of any run then shows the edit.
bool inquire_with_racing_blocks(Inquiry& inquiry) {
  const auto runs_on_cpu = [](const Side& side) { return side.device && side.info.kind == "cpu"; };
  if (inquiry.kernel_of(inquiry.a) == inquiry.kernel_of(inquiry.b) || !runs_on_cpu(inquiry.a) ||
      !runs_on_cpu(inquiry.b)) {
    return false;
  }
  inquiry.a.is_repeatable = inquiry.b.is_repeatable = false;
  try {
    const bool is_found = TracedInquiry(inquiry, ptx::Detail::Everything).run();
    inquiry.note("the order of the blocks changes the result, so the trace is of another run");
    return is_found;
  } catch (const TraceError&) {
    return false;
  }
}

/// Uses the most detailed tracing that does not change the results.
bool inquire_by_tracing(Inquiry& inquiry) {
  std::string change;
  for (const ptx::Detail detail : {ptx::Detail::Everything, ptx::Detail::Memory}) {
    try {
      const bool is_found = TracedInquiry(inquiry, detail).run();
      if (!change.empty()) {
        inquiry.note(change + ", so only accesses to memory were traced");
      }
      return is_found;
    } catch (const TracingChangesResult& error) {
      change = error.what();
    } catch (const TraceError& error) {
      inquiry.note(fmt::format("{}, so its outputs were used instead", error.what()));
      return false;
    }
  }
  if (inquire_with_racing_blocks(inquiry)) {
    return true;
  }
  inquiry.note(change + ", however light it is, so its untraced outputs were used instead");
  compare_with_fresh_build(inquiry, inquiry.a, inquiry.b);
  compare_with_fresh_build(inquiry, inquiry.b, inquiry.a);
  return false;
}

void inquire(Inquiry& inquiry) {
  for (Side* side : {&inquiry.a, &inquiry.b}) {
    side->is_repeatable = side->is_repeatable && repeats_itself(*side);
    if (!side->is_repeatable) {
      inquiry.note(
          fmt::format("{} gives different results from run to run, so its trace and its outputs "
                      "come from different runs",
                      side->label));
    }
  }
  const bool has_fault = inquiry.a.outcome.fault || inquiry.b.outcome.fault;
  const bool has_one_shape = inquiry.a.launch.shape.grid == inquiry.b.launch.shape.grid &&
                             inquiry.a.launch.shape.block == inquiry.b.launch.shape.block;
  if (!has_one_shape) {
    if (!has_fault) {
      inquire_into_shapes(inquiry);
    }
  } else if (!inquire_by_tracing(inquiry) && !lead_with_all(inquiry, blame_edit(inquiry, {})) &&
             !has_fault) {
    if (inquiry.kernel_of(inquiry.a) == inquiry.kernel_of(inquiry.b) &&
        std::ranges::all_of(inquiry.report.prior, [](const PriorDifference& prior) {
          return prior.cause == Cause::Code;
        })) {
      inquire_without_trace(inquiry);
      if (inquiry.options.only_unexplained) {
        inquiry.note("--unexplained cannot go past a difference without a trace of each side");
      }
    } else {
      inquiry.note("no step was found at which the difference starts");
    }
  }
}

}  // namespace

LaunchReport step_sides(std::uint64_t number, Side& a, Side& b, const StepOptions& options,
                        Report& whole) {
  std::vector<std::string> notes;
  for (Side* side : {&a, &b}) {
    if (const auto problem = locate_fault(*side)) {
      notes.push_back(*problem);
    }
  }
  LaunchReport report = compare_sides(number, a, b, options.compare);
  if (report.findings.empty()) {
    return report;
  }
  whole.side_a = a.label;
  whole.side_b = b.label;
  // A device's own notes list what may differ, and the trace shows what did.
  std::erase_if(report.notes, [&](const std::string& note) {
    return std::ranges::count(a.outcome.notes, note) + std::ranges::count(b.outcome.notes, note) !=
           0;
  });
  std::ranges::move(notes, std::back_inserter(report.notes));
  try {
    if (a.launch.code->has_ptx() && b.launch.code->has_ptx()) {
      Inquiry inquiry(a, b, options, report);
      inquire(inquiry);
    } else {
      find_first_differing_store(a, b, options.compare.tolerance, report);
    }
  } catch (const UnsupportedError& error) {
    report.notes.push_back(
        fmt::format("only the buffers can be compared, and not the steps: {}", error.what()));
  } catch (const TraceError& error) {
    report.notes.push_back(
        fmt::format("only the buffers can be compared, and not the steps: {}", error.what()));
  }
  return report;
}

}  // namespace ptxstep
