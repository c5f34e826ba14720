#include <algorithm>
#include <iostream>
#include <set>

#include "base/text.hpp"
#include "capture/record/supervisor.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "cli/command.hpp"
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

/// Says what a snapshot holds, and adds the fault that ended it, if one did, to `report`.
std::string summarize_snapshot(const fs::path& folder, Report& report) {
  const fs::path shown =
      fs::proximate(folder).string().starts_with("..") ? folder : fs::proximate(folder);
  const Snapshot snapshot(shown);
  std::string text = fmt::format("recorded {} in {}",
                                 counted(snapshot.size(), "launch", "launches"), shown.string());
  if (!snapshot.is_finished()) {
    report.problems.push_back(text = snapshot.unfinished_message());
  }
  if (snapshot.size() != 0) {
    const std::size_t last = snapshot.size() - 1;
    if (const RecordedLaunch recorded = snapshot.at(last);
        recorded.outcome && recorded.outcome->fault) {
      LaunchReport& launch =
          report.launches.emplace_back(begin_launch_report(last, recorded.launch));
      launch.add(*recorded.outcome->fault);
      text += fmt::format(
          "\nptxstep: launch {} ({}) faulted: {}\nptxstep: next: ptxstep replay {} --launch {}{}",
          last, launch.kernel, recorded.outcome->fault->message, shell_quoted(shown), last,
          recorded.launch.code->has_ptx() ? " --device cpu" : "");
    }
  }
  return text;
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
          .program = arguments.operands()};
}

int execute_capture(const Arguments& arguments) {
  const CaptureResult result = capture_program(read_capture_settings(arguments),
                                               {.output_to_standard_error = arguments.has("json"),
                                                .exact_bounds = arguments.has("exact-bounds")});
  Report report{.problems = result.warnings};
  std::vector<std::string> lines;
  // Findings come in the order in which the processes faulted.
  std::vector<fs::path> folders = result.snapshots;
  std::ranges::stable_sort(folders, {}, [&](const fs::path& folder) {
    return std::ranges::find(result.faulted, folder);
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
  if (result.snapshots.empty()) {
    report.problems.push_back(
        lines.emplace_back("nothing was recorded: " + why_nothing_was_recorded(result)));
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
           {"all-memory", "", "save every allocation, not only those that a launch can reach"},
           {"exact-bounds", "", "turn off PyTorch's and JAX's pools, so each tensor is a buffer"},
           {"budget", "SIZE",
            "stop recording at this size (default: half the free disk, up to 64G)"},
           {"json", "", "print a summary as JSON; the program's output goes to standard error"}},
      .example = "ptxstep capture -o tpmv.snap --kernel tpmv -- ./solver input.dat",
      .run = execute_capture};
}

}  // namespace ptxstep
