#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "cli/commands/reports.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/common/snapshot_operand.hpp"
#include "harness/open_device.hpp"
#include "replay/run/run_spec.hpp"

namespace ptxstep {
namespace {

bool names_a_spec(const Arguments& arguments) {
  return has_spec_extension(arguments.operands().front());
}

Spec spec_from_arguments(const Arguments& arguments) {
  const fs::path file = arguments.operands().front();
  const std::string extension = to_lower(file.extension().string());
  constexpr std::array launch_flags{"kernel", "grid", "block", "shared-bytes", "arg"};
  const auto* flag = std::ranges::find_if(launch_flags, [&](const char* name) {
    return arguments.has(name) && (name != std::string_view("block") || !names_a_spec(arguments));
  });
  const bool is_code =
      extension == ".cu" || extension == ".ptx" || extension == ".cubin" || extension == ".fatbin";
  if (flag == launch_flags.end() && !is_code) {
    return read_spec(file);
  }
  if (names_a_spec(arguments)) {
    throw InputError(
        "--{} is for running a source file with no spec; {} is a spec, so set it there", *flag,
        file.string());
  }
  return spec_from_flags({.source = file,
                          .kernel = arguments.text("kernel").value_or(""),
                          .grid = arguments.text("grid").value_or(""),
                          .block = arguments.text("block").value_or(""),
                          .shared_bytes = arguments.text("shared-bytes").value_or(""),
                          .arguments = arguments.all("arg")});
}

/// The comparison options that apply to --expect.
Options expectation_options() {
  Options options = comparison_options();
  std::erase_if(options, [](const Option& option) { return option.names == "launch"; });
  return options;
}

int execute_run(const Arguments& arguments) {
  const PageOutput page("run", arguments);
  return page.deliver(report_of_run(arguments));
}

}  // namespace

Report report_of_run(const Arguments& arguments) {
  for (const Option& option : expectation_options()) {
    if (arguments.has(option.names) && !arguments.has("expect")) {
      throw InputError("--{} is for comparing, and run compares only with --expect NAME=FILE.npy",
                       option.names);
    }
  }
  const RunSpecOptions options{arguments.operands().front(), read_repeat(arguments),
                               read_output_options(arguments),
                               read_references(arguments, arguments.all("expect"))};
  const DeviceOptions device = read_device_options(arguments, names_a_spec(arguments));
  Spec spec = spec_from_arguments(arguments);
  std::ranges::copy(read_compiler_options(arguments), std::back_inserter(spec.options));
  Report report = run_spec(spec, *open_device(device), options);
  report.next_command = command_after_run(report, arguments);
  return report;
}

CliCommand run_command_line() {
  return {
      .name = "run",
      .summary = "compile a kernel and launch it",
      .operands = "SPEC.json | FILE.cu",
      .min_operands = 1,
      .max_operands = 1,
      .options = joined(
          {compiler_options(),
           output_options(),
           reference_options(),
           expectation_options(),
           device_options(),
           {{"kernel", "NAME",
             "with no spec: the kernel, plain, mangled, or as ns::scale<float, 4>"},
            {"grid", "X[,Y,Z]", "with no spec: blocks in the grid"},
            {"block", "X[,Y,Z]",
             "with no spec: threads in a block; with one: the same as --only-block"},
            {"shared-bytes", "N", "with no spec: dynamic shared memory"},
            {"arg", "ARG", "with no spec: the next argument, as i32:100 or x=f32[100]:random"}},
           report_options(),
           page_option()}),
      .example = "ptxstep run \"$(ptxstep examples)/stpmv/stpmv.json\" -D UPPER=0 -o lower.snap",
      .run = execute_run};
}

}  // namespace ptxstep
