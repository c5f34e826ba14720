#include <algorithm>
#include <iostream>

#include "base/text.hpp"
#include "capture/supervisor/supervisor.hpp"
#include "cli/common/capture_summary.hpp"
#include "cli/common/command.hpp"
#include "cli/common/shared_options.hpp"

namespace ptxstep {
namespace {

Triggers read_triggers(const Arguments& arguments) {
  Triggers triggers;
  for (const std::string& list : arguments.all("on")) {
    for (const std::string_view word : split(list, ',')) {
      const std::string name = to_lower(word);
      if (!is_among(name, {"fault", "nan", "inf", "hang"})) {
        throw InputError("--on {}: expected fault, nan, inf or hang", word);
      }
      triggers.fault |= name == "fault";
      triggers.nan |= name == "nan";
      triggers.inf |= name == "inf";
      triggers.hang |= name == "hang";
    }
  }
  if (arguments.has("fingerprint") && arguments.has("history")) {
    throw InputError("--history waits for every launch, so it does not go with --fingerprint");
  }
  if (arguments.has("history") && !triggers.any()) {
    throw InputError("--history goes with --on; without it every chosen launch is recorded");
  }
  if (arguments.has("timeout") && (!triggers.hang || arguments.real_number("timeout") < 0.001)) {
    throw InputError("--timeout goes with --on hang, and must be above 0");
  }
  if (arguments.has("ignore") && !triggers.looks_at_values() && !triggers.hang) {
    throw InputError(
        "--ignore goes with --on nan, inf or hang; a program cannot continue after a fault");
  }
  // The launches are followed anyway, so a fault is saved at no further cost.
  triggers.fault |= arguments.has("fingerprint");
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
          .ignore_patterns = arguments.all("ignore"),
          .watch = {.needs_kernel_name = !arguments.text("kernel").value_or("").empty(),
                    .needs_nvtx_range = !arguments.text("nvtx").value_or("").empty(),
                    .needs_profiler_range = arguments.has("profiler-range"),
                    .launches = read_launch_range(arguments),
                    .triggers = read_triggers(arguments),
                    .history = arguments.whole_number("history", 0, UINT32_MAX).value_or(0),
                    .timeout_seconds = std::min(arguments.real_number("timeout").value_or(60), 1e9),
                    .fingerprints = arguments.has("fingerprint")},
          .all_memory = arguments.has("all-memory"),
          .budget = *budget,
          .program = arguments.operands(),
          .output_to_standard_error = arguments.has("json"),
          .exact_bounds = arguments.has("exact-bounds"),
          .watch_nvrtc = !arguments.has("no-sources")};
}

int execute_capture(const Arguments& arguments) {
  const CaptureSettings settings = read_capture_settings(arguments);
  const CaptureResult result = capture_program(settings);
  const CaptureSummary summary(result, settings, arguments);
  std::cerr << summary.text();
  if (arguments.has("json")) {
    std::cout << dump_json(summary.json(), 2) << '\n';
  }
  return result.status.signal == 0 ? result.status.code : -result.status.signal;
}

}  // namespace

CliCommand capture_command_line() {
  return {
      .name = "capture",
      .summary = "record the kernel launches of an unmodified program",
      .operands = "-- PROGRAM [ARGS...]",
      .min_operands = 1,
      .max_operands = SIZE_MAX,
      .options =
          {{"o,output", "SNAP", "where the snapshot goes (default: ptxstep.snap)"},
           {"force", "", "replace a snapshot that is already there"},
           {"kernel", "REGEX", "only kernels whose name contains a match for this"},
           {"nvtx", "NAME", "only while an NVTX range of this name is open"},
           {"profiler-range", "", "only between cudaProfilerStart and cudaProfilerStop"},
           {"launch", "N[-M]",
            "only these launches, counted from 0 among those that the filters select"},
           {"on", "fault|nan|inf|hang", "record only the launch that goes wrong in that way"},
           {"ignore", "REGEX", "with --on, skip operators, kernels and file:lines that match"},
           {"history", "N", "with --on, also keep the N launches before it"},
           {"timeout", "SECONDS", "with --on hang, when a launch counts as hung (default: 60)"},
           {"fingerprint", "", "keep a digest of each operator's outputs, and no memory"},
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
