#include <algorithm>
#include <iostream>
#include <set>

#include "base/text.hpp"
#include "capture/record/supervisor.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "cli/command.hpp"
#include "cli/next_command.hpp"
#include "cli/shared_options.hpp"
#include "harness/model/json.hpp"
#include "harness/model/kernel_name.hpp"
#include "replay/diff/compare_launches.hpp"

namespace ptxstep {
namespace {

std::string why_nothing_was_recorded(const CaptureResult& result) {
  if (!result.used_cuda) {
    return "the program did not use a GPU through CUDA (`ptxstep doctor` says whether this machine "
           "has one)";
  }
  if (!result.warnings.empty()) {
    return result.warnings.front();
  }
  std::set<std::string> names;
  for (const std::string& symbol : result.kernels) {
    names.insert(display_name(symbol));
  }
  return names.empty() ? "the program launched no kernel"
                       : "the options chose none of the launches of " +
                             join_at_most({names.begin(), names.end()}, ", ", 12);
}

fs::path as_shown(const fs::path& folder) {
  return fs::proximate(folder).string().starts_with("..") ? folder : fs::proximate(folder);
}

/// Says what a snapshot holds, and adds the fault that ended it, if one did, to `report`.
std::string summarize_snapshot(const fs::path& folder, Report& report) {
  const fs::path shown = as_shown(folder);
  const Snapshot snapshot(shown);
  std::string text = fmt::format("recorded {} in {}",
                                 counted(snapshot.size(), "launch", "launches"), shown.string());
  if (!snapshot.is_finished()) {
    report.problems.push_back(text = snapshot.unfinished_message());
  }
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const RecordedLaunch recorded = snapshot.at(number);
    if (!recorded.outcome || (!recorded.outcome->fault && recorded.outcome->findings.empty())) {
      continue;
    }
    const Finding& finding = recorded.outcome->findings.empty()
                                 ? *recorded.outcome->fault
                                 : recorded.outcome->findings.front();
    LaunchReport& launch =
        report.launches.emplace_back(begin_launch_report(number, recorded.launch));
    launch.add(finding);
    text +=
        fmt::format("\nptxstep: launch {} ({}) {}: {}", number, launch.kernel,
                    finding.kind == FindingKind::Nan ? "made a NaN" : "faulted", finding.message);
    if (const auto& frames = recorded.provenance.call_site; !frames.empty()) {
      text += "\nptxstep: launched from " + join_at_most(frames, "\n                       ", 6);
    }
    if (report.next_command.empty()) {
      report.next_command = command_to_explain(snapshot, number);
    }
    break;
  }
  return text;
}

Triggers read_triggers(const Arguments& arguments) {
  Triggers triggers;
  for (const std::string& list : arguments.all("on")) {
    for (const std::string_view word : split(list, ',')) {
      const std::string name = to_lower(word);
      if (name != "fault" && name != "nan" && name != "hang") {
        throw InputError("--on {}: expected fault, nan or hang", word);
      }
      triggers = {triggers.fault || name == "fault", triggers.nan || name == "nan",
                  triggers.hang || name == "hang"};
    }
  }
  if (arguments.has("history") && !triggers.any()) {
    throw InputError("--history goes with --on; without it every chosen launch is recorded");
  }
  if (arguments.has("timeout") && (!triggers.hang || arguments.real_number("timeout") < 0.001)) {
    throw InputError("--timeout goes with --on hang, and must be above 0");
  }
  return triggers;
}

CaptureSettings read_capture_settings(const Arguments& arguments) {
  const fs::path snapshot = arguments.text("output").value_or("ptxstep.snap");
  const auto given_budget = arguments.text("budget");
  const auto budget = given_budget ? parse_size(*given_budget) : default_budget(snapshot);
  if (!budget) {
    throw InputError("--budget {}: expected a size, such as 500M or 20G", *given_budget);
  }
  return {.snapshot = snapshot,
          .overwrite = arguments.has("force"),
          .kernel_pattern = arguments.text("kernel").value_or(""),
          .nvtx_range = arguments.text("nvtx").value_or(""),
          .profiler_range = arguments.has("profiler-range"),
          .launches = read_launch_range(arguments),
          .all_memory = arguments.has("all-memory"),
          .budget = *budget,
          .triggers = read_triggers(arguments),
          .history = arguments.whole_number("history", 0).value_or(0),
          .timeout_seconds = std::min(arguments.real_number("timeout").value_or(60), 1e9),
          .program = arguments.operands()};
}

int execute_capture(const Arguments& arguments) {
  const CaptureResult result = capture_program(read_capture_settings(arguments),
                                               {.output_to_standard_error = arguments.has("json"),
                                                .exact_bounds = arguments.has("exact-bounds"),
                                                .watch_nvrtc = !arguments.has("no-sources")});
  Report report{.problems = result.warnings};
  std::vector<std::string> lines;
  // Findings come in the order in which the processes faulted.
  std::vector<fs::path> folders = result.snapshots;
  std::ranges::sort(folders, {}, [&](const fs::path& folder) {
    return std::pair(std::ranges::find(result.faulted, folder), folder);
  });
  for (const fs::path& folder : folders) {
    try {
      lines.push_back(summarize_snapshot(folder, report));
    } catch (const Error& error) {
      report.problems.push_back(lines.emplace_back(error.what()));
    }
  }
  if (folders.size() > 1 && !result.faulted.empty()) {
    lines.push_back("the first to fail was " + result.faulted.front().filename().string());
  }
  if (result.snapshots.empty() && arguments.has("on") && result.warnings.empty() &&
      !result.kernels.empty()) {
    lines.push_back(fmt::format("no chosen launch set off --on {}, so nothing was recorded",
                                join(arguments.all("on"), ",")));
    if (!result.unwaited_processes.empty()) {
      report.problems.push_back(lines.emplace_back(
          fmt::format("but {} ended abruptly, so any launch that was still running went unchecked",
                      counted(result.unwaited_processes.size(), "process", "processes"))));
    }
  } else if (result.snapshots.empty()) {
    report.problems.push_back(
        lines.emplace_back("nothing was recorded: " + why_nothing_was_recorded(result)));
  }
  if (report.next_command.empty() && !folders.empty()) {
    report.next_command = "ptxstep show " + shell_quoted(as_shown(folders.front()));
  }
  if (!report.next_command.empty()) {
    lines.push_back("next: " + report.next_command);
  }
  std::cerr << "ptxstep: " << printable(join(lines, "\nptxstep: ")) << '\n';
  if (arguments.has("json")) {
    Json json{
        {"status", to_string(report.status())},
        {"findings", report.findings()},
        {"snapshots", std::vector<std::string>(result.snapshots.begin(), result.snapshots.end())}};
    json[result.status.signal == 0 ? "exit_status" : "signal"] =
        std::max(result.status.code, result.status.signal);
    if (!result.faulted.empty()) {
      json["first_to_fail"] = result.faulted.front().string();
    }
    set_if_present(json, "problems", report.problems);
    set_if_present(json, "next", report.next_command);
    std::cout << dump_json(json, 2) << '\n';
  }
  return result.status.signal == 0 ? result.status.code : -result.status.signal;
}

}  // namespace

CliCommand capture_command_line() {
  return {
      .name = "capture",
      .summary = "record the kernel launches of an unmodified program",
      .operands = "-- PROGRAM [ARGS...]",
      .least_operands = 1,
      .most_operands = SIZE_MAX,
      .options =
          {{"o,output", "SNAP", "where the snapshot goes (default: ptxstep.snap)"},
           {"force", "", "replace a snapshot that is already there"},
           {"kernel", "REGEX", "only kernels whose name this is found in"},
           {"nvtx", "NAME", "only while an NVTX range of this name is open"},
           {"profiler-range", "", "only between cudaProfilerStart and cudaProfilerStop"},
           {"launch", "N[-M]", "only these launches, counted from 0 among those let through"},
           {"on", "fault|nan|hang", "record only the launch that goes wrong in that way"},
           {"history", "N", "with --on, also keep the N launches before it"},
           {"timeout", "SECONDS", "with --on hang, when a launch counts as hung (default: 60)"},
           {"all-memory", "", "save every allocation, not only those that a launch can reach"},
           {"exact-bounds", "",
            "turn off the frameworks' memory pools, so each tensor is a buffer"},
           {"no-sources", "", "do not watch what the program compiles with NVRTC"},
           {"budget", "SIZE",
            "stop recording at this size (default: half the free disk, up to 64G)"},
           {"json", "", "print a summary as JSON; the program's output goes to standard error"}},
      .example = "ptxstep capture -o tpmv.snap --kernel tpmv -- ./solver input.dat",
      .run = execute_capture,
      .shares_terminal = true};
}

}  // namespace ptxstep
