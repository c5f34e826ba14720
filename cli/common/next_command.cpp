#include "cli/common/next_command.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "cli/common/shared_options.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {
namespace {

using OptionNames = std::initializer_list<std::string_view>;

/// Returns the options among `names` that the user gave, formatted for a new command line.
std::string given_again(const Arguments& arguments, OptionNames names) {
  std::string text;
  for (const GivenOption& given : arguments.in_order()) {
    text += is_among(given.option, names) ? as_typed(given) : "";
  }
  return text;
}

std::string with_program(std::string command, const std::vector<std::string>& program) {
  command += " --";
  for (const std::string& word : program) {
    command += ' ' + shell_quoted(word);
  }
  return command;
}

std::string comparison_given(const Arguments& arguments) {
  return given_again(arguments, {"ulp", "rtol", "atol", "as"});
}

std::string on_launch(std::string_view command, const fs::path& snapshot, std::uint64_t launch) {
  return fmt::format("ptxstep {} {} --launch {}", command, shell_quoted(snapshot), launch);
}

/// Returns an unused file name, adding a number to the stem if necessary.
std::string unused_name(std::string_view stem, std::string_view extension = ".snap") {
  std::string name = fmt::format("{}{}", stem, extension);
  std::error_code ignored;
  for (int number = 2; fs::exists(name, ignored); ++number) {
    name = fmt::format("{}{}{}", stem, number, extension);
  }
  return name;
}

/// Returns the user's options that may be needed to reproduce the finding. --timeout is kept only
/// for a hang, because the checkers are slow and could exceed it.
std::string schedule_given(const Arguments& arguments, const Finding& finding) {
  return given_again(arguments, {"seed", "only-block", "model"}) +
         (finding.kind == FindingKind::Hang ? given_again(arguments, {"timeout"}) : "");
}

/// Returns the launch with the report's first finding. Null if that finding is an unmatched launch
/// or a difference from a reference array, since neither can be stepped through.
const LaunchReport* first_to_go_wrong(const Report& report) {
  const std::vector<Finding> findings = report.findings();
  if (findings.empty() || is_among(findings.front().cause, {"unmatched", "reference"})) {
    return nullptr;
  }
  const auto launch = std::ranges::find(report.launches, findings.front().launch.value_or(0),
                                        &LaunchReport::launch);
  return launch == report.launches.end() || launch->findings.empty() ? nullptr : &*launch;
}

bool has_ptx(const Snapshot& snapshot, std::uint64_t launch) {
  return snapshot.at(launch).launch.code->has_ptx();
}

bool went_wrong_when_recorded(const Snapshot& snapshot, std::uint64_t launch) {
  const std::optional<Outcome> outcome = snapshot.at(launch).outcome;
  return outcome && (outcome->fault || !outcome->findings.empty());
}

/// Whether the launch ran in a seeded random order. `debug` and `step` use the default order, in
/// which the launch may not fail.
bool is_shuffled(const Snapshot& snapshot, std::uint64_t launch, const Arguments& arguments) {
  const std::shared_ptr<const Cut> cut = snapshot.at(launch).launch.cut;
  return arguments.has("seed") || (cut && cut->seed != 0);
}

/// The debugger stops at a fault by itself, but a checker's finding needs a breakpoint.
std::string command_to_debug(const fs::path& snapshot, std::uint64_t launch, const Finding& finding,
                             const Arguments& arguments) {
  std::string command = on_launch("debug", snapshot, launch);
  constexpr std::array run_past{FindingKind::Hang, FindingKind::Race, FindingKind::Uninitialized,
                                FindingKind::Nan};
  if (arguments.has("check") || arguments.has("strict") || finding.is_suspicion ||
      std::ranges::count(run_past, finding.kind) != 0) {
    if (!finding.ptx_line || !finding.block || !finding.thread) {
      return command;
    }
    const auto listed = [](const Dim3& at) { return fmt::format("{},{},{}", at.x, at.y, at.z); };
    command += fmt::format(" -ex 'break ptx:{} block {} thread {}'", *finding.ptx_line,
                           listed(*finding.block), listed(*finding.thread));
  }
  return command + " -ex run";
}

/// Whether --check would tell more about the launch's first finding.
bool wants_checkers(const LaunchReport& launch, const Arguments& arguments) {
  const Finding& first = launch.findings.front();
  const bool depends_on_order =
      launch.verdict == Verdict::Nondeterministic || arguments.has("seed");
  const bool lacks_a_place = first.kind != FindingKind::Difference && !first.thread;
  return !arguments.has("check") && !arguments.has("strict") && (depends_on_order || lacks_a_place);
}

/// A replay with changed code must be saved as a snapshot before `debug` or `step` can examine it.
std::string command_after_changed_replay(const LaunchReport& launch, const Report& report,
                                         const Snapshot& snapshot, const Arguments& arguments) {
  const Finding& first = launch.findings.front();
  const std::string again = on_launch("replay", snapshot.folder(), launch.launch) +
                            given_again(arguments, {"with", "define", "option", "grid", "block"}) +
                            schedule_given(arguments, first);
  if (wants_checkers(launch, arguments)) {
    return again + " --check";
  }
  if (is_shuffled(snapshot, launch.launch, arguments)) {
    return {};
  }
  const std::string kept = unused_name("changed");
  const std::string keep =
      fmt::format("{}{} -o {}; ", again, given_again(arguments, {"device"}), kept);
  if (first.kind != FindingKind::Difference) {
    return keep + command_to_debug(kept, 0, first, arguments);
  }
  if (!has_ptx(snapshot, launch.launch)) {
    return {};
  }
  return fmt::format("{}ptxstep step {} {} --launch {}{}", report.snapshot.empty() ? keep : "",
                     shell_quoted(snapshot.folder()),
                     report.snapshot.empty() ? kept : shell_quoted(report.snapshot), launch.launch,
                     comparison_given(arguments));
}

/// Repeats the command for each snapshot, since either may be at fault.
std::string for_each_snapshot(std::string_view command, std::string_view options,
                              const LaunchReport& launch, const Arguments& arguments) {
  std::vector<std::string> commands;
  for (const std::string& snapshot : arguments.operands()) {
    const std::uint64_t number =
        commands.empty() ? launch.launch : launch.other_launch.value_or(launch.launch);
    commands.push_back(on_launch(command, snapshot, number) + std::string(options));
  }
  return join(commands, "; ");
}

}  // namespace

std::string command_to_capture_again(const Arguments& arguments, LaunchRange launches,
                                     FindingKind kind) {
  std::string command =
      fmt::format("ptxstep capture -o {} --launch {}", unused_name("exact"), launches.first);
  if (launches.last != launches.first) {
    command += fmt::format("-{}", launches.last);
  }
  command += given_again(arguments, {"kernel", "nvtx", "profiler-range", "all-memory",
                                     "exact-bounds", "no-sources", "budget"});
  // --on hang ends the hang, and --history makes capture wait for and keep every chosen launch.
  if (kind == FindingKind::Hang) {
    command += fmt::format(" --on hang --history {}{}", launches.last - launches.first + 1,
                           given_again(arguments, {"timeout"}));
  }
  return with_program(command, arguments.operands());
}

std::string command_to_wait_for(const Arguments& arguments, const std::string& kernel) {
  // With --history, capture waits for each chosen launch and looks at it on the host.
  return with_program(
      fmt::format("ptxstep capture -o {} --kernel {} --history 1{}", unused_name("exact"),
                  shell_quoted("^" + kernel + "$"),
                  given_again(arguments, {"on", "timeout", "ignore", "nvtx", "profiler-range",
                                          "all-memory", "no-sources", "budget"})),
      arguments.operands());
}

void add_commands_after_fingerprints(Report& report, const Snapshot& a, const Snapshot& b) {
  const auto first = std::ranges::find_if(
      report.launches, [](const LaunchReport& each) { return !each.findings.empty(); });
  if (first == report.launches.end()) {
    return;
  }
  const auto [count_a, count_b] = first->operators.value().estimate.value().launches;
  if (count_a == 0 || count_b == 0) {
    return;
  }
  const auto capture = [](const Snapshot& side, const char* stem, std::uint64_t launch,
                          std::uint64_t count) {
    return with_program(fmt::format("ptxstep capture -o {} --launch {}-{}", unused_name(stem),
                                    launch, launch + count - 1),
                        side.origin().arguments);
  };
  report.notes.push_back(
      fmt::format("this records the operator as {} ran it: {}", b.name(),
                  capture(b, "operator-b", first->other_launch.value(), count_b)));
  report.next_command = capture(a, "operator-a", first->launch, count_a);
}

std::string command_to_explain(const Snapshot& snapshot, std::uint64_t launch) {
  return on_launch("replay", snapshot.folder(), launch) +
         (has_ptx(snapshot, launch) ? " --check" : "");
}

std::string command_after_run(const Report& report, const Arguments& arguments) {
  const LaunchReport* launch = first_to_go_wrong(report);
  if (launch == nullptr) {
    return {};
  }
  const Finding& first = launch->findings.front();
  const std::string again = "ptxstep run " + shell_quoted(arguments.operands().front()) +
                            given_again(arguments, {"define", "option", "kernel", "grid", "block",
                                                    "shared-bytes", "arg"}) +
                            schedule_given(arguments, first);
  if (wants_checkers(*launch, arguments)) {
    return again + " --check";
  }
  if (arguments.has("seed")) {
    return {};
  }
  if (!report.snapshot.empty()) {
    return command_to_debug(report.snapshot, launch->launch, first, arguments);
  }
  const std::string kept = unused_name("failing");
  return fmt::format("{}{} -o {}; {}", again, given_again(arguments, {"device"}), kept,
                     command_to_debug(kept, launch->launch, first, arguments));
}

std::string command_after_replay(const Report& report, const Snapshot& snapshot,
                                 const Arguments& arguments) {
  const LaunchReport* launch = first_to_go_wrong(report);
  if (launch == nullptr) {
    return {};
  }
  if (arguments.has("with") || arguments.has("define") || arguments.has("option") ||
      arguments.has("grid")) {
    return command_after_changed_replay(*launch, report, snapshot, arguments);
  }
  const Finding& first = launch->findings.front();
  const bool is_difference = first.kind == FindingKind::Difference;
  if (!has_ptx(snapshot, launch->launch)) {
    if (is_difference) {
      return arguments.has("repeat")
                 ? ""
                 : on_launch("replay", snapshot.folder(), launch->launch) + " --repeat 10";
    }
    return on_launch("export", snapshot.folder(), launch->launch) + " --cuda " +
           unused_name("reproducer", "");
  }
  if (wants_checkers(*launch, arguments)) {
    return command_to_explain(snapshot, launch->launch) + given_again(arguments, {"block"}) +
           schedule_given(arguments, first);
  }
  if (is_shuffled(snapshot, launch->launch, arguments)) {
    return {};
  }
  if (!is_difference) {
    return command_to_debug(snapshot.folder(), launch->launch, first, arguments);
  }
  const std::string device =
      report.device->kind == "cpu" ? " --device cpu" : given_again(arguments, {"device"});
  return fmt::format("{}{} --against recording{}",
                     on_launch("step", snapshot.folder(), launch->launch), device,
                     comparison_given(arguments));
}

std::string command_after_diff(const Report& report, const Snapshot& a, const Snapshot& b,
                               const Arguments& arguments) {
  const std::string name_a = shell_quoted(a.folder());
  const std::string name_b = shell_quoted(b.folder());
  const LaunchReport* launch = first_to_go_wrong(report);
  if (launch == nullptr) {
    return report.unmatched.empty()
               ? ""
               : fmt::format("ptxstep show {}; ptxstep show {}", name_a, name_b);
  }
  const std::uint64_t in_b = launch->other_launch.value_or(launch->launch);
  if (went_wrong_when_recorded(a, launch->launch)) {
    return command_to_explain(a, launch->launch);
  }
  if (went_wrong_when_recorded(b, in_b)) {
    return command_to_explain(b, in_b);
  }
  // `step` takes the two through one kernel, and pairs launches in its own way.
  const std::optional<OperatorPair>& pair = launch->operators;
  const bool is_one_kernel =
      !pair ||
      (pair->kernels.size() == 1 && pair->kernels == pair->other_kernels && !launch->other_launch);
  if (is_one_kernel && launch->verdict == Verdict::Differs && has_ptx(a, launch->launch) &&
      has_ptx(b, in_b)) {
    return fmt::format("ptxstep step {} {} --launch {}{}", name_a, name_b, launch->launch,
                       comparison_given(arguments));
  }
  return arguments.has("html")
             ? ""
             : fmt::format("ptxstep diff {} {}{} --html {}", name_a, name_b,
                           comparison_given(arguments) + given_again(arguments, {"by"}),
                           unused_name("diff", ".html"));
}

std::string command_after_show(const Snapshot& snapshot, LaunchRange launches) {
  // A fault ends a recording, so only the last launch need be read.
  const std::uint64_t end = launches.end_within(snapshot.size());
  return end != 0 && went_wrong_when_recorded(snapshot, end - 1)
             ? command_to_explain(snapshot, end - 1)
             : "";
}

std::string command_after_step(const Report& report, const Arguments& arguments) {
  const auto launch = std::ranges::find_if(
      report.launches, [](const LaunchReport& each) { return !each.findings.empty(); });
  if (launch == report.launches.end()) {
    return {};
  }
  const Finding& first = launch->findings.front();
  if (is_among(first.cause, {"race", "unwritten"})) {
    return for_each_snapshot("replay", " --check", *launch, arguments);
  }
  const bool has_other_code = !launch->prior.empty() && launch->prior[0].cause == Cause::Code;
  if (first.cause == "unexplained" || (first.cause == "undetermined" && !has_other_code)) {
    return for_each_snapshot("sweep", "", *launch, arguments);
  }
  const bool is_traced =
      first.sides.size() == 2 && std::ranges::none_of(first.sides, [](const SideOfStep& side) {
        return side.step.ptx_line == 0;
      });
  if (is_traced && !arguments.has("unexplained") &&
      is_among(first.cause, {"approximate", "fused-multiply-add", "flush-to-zero"})) {
    const std::string second =
        arguments.operands().size() == 2 ? " " + shell_quoted(arguments.operands().back()) : "";
    return fmt::format("ptxstep step {}{} --launch {}{}{} --unexplained",
                       shell_quoted(arguments.operands().front()), second, launch->launch,
                       given_again(arguments, {"device", "against"}), comparison_given(arguments));
  }
  return {};
}

std::string command_after_sweep(const Report& report, const Snapshot& snapshot) {
  const LaunchReport& launch = report.launches.front();
  const auto here = [&](std::string_view command) {
    return on_launch(command, snapshot.folder(), launch.launch);
  };
  if (launch.findings.empty() || !has_ptx(snapshot, launch.launch)) {
    return {};
  }
  const SweepFollowUp& follow_up = report.sweep->follow_up;
  switch (follow_up.kind) {
    case SweepFollowUp::Kind::Check:
      return here("replay") + " --check";
    case SweepFollowUp::Kind::Tolerate:
      return here("sweep") + " --rtol 1e-4";
    case SweepFollowUp::Kind::Rebuild:
      return fmt::format("{0} --option={1} -o {2}; ptxstep step {3} {2} --launch {4}",
                         here("replay"), follow_up.option, unused_name("rebuilt"),
                         shell_quoted(snapshot.folder()), launch.launch);
    case SweepFollowUp::Kind::Step:
      return here("step");
    case SweepFollowUp::Kind::StepPastAllowed:
      return here("step") + " --unexplained";
    case SweepFollowUp::Kind::None:
      break;
  }
  return {};
}

}  // namespace ptxstep
