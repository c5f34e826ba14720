#pragma once

// Options that several commands take, and how each is read.

#include <initializer_list>

#include "cli/common/arguments.hpp"
#include "replay/diff/compare_launches.hpp"
#include "replay/diff/references.hpp"
#include "replay/run/outputs.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

using Options = std::vector<Option>;

Options joined(std::initializer_list<Options> groups);

Options device_options();
/// With `block_chooses`, --block means the same as --only-block.
DeviceOptions read_device_options(const Arguments& arguments, bool block_chooses);
std::uint64_t read_repeat(const Arguments& arguments);

Options compiler_options();
/// -D and --option together, as NVRTC options.
std::vector<std::string> read_compiler_options(const Arguments& arguments);

Options output_options();
OutputOptions read_output_options(const Arguments& arguments);

/// The Python module adds this option, since a notebook may ask for any report's page.
constexpr const char* keep_contents_option = "keep-contents";

Options comparison_options();
CompareOptions read_comparison_options(const Arguments& arguments);
ViewChoices read_view_choices(const Arguments& arguments);

Options reference_options();
/// Each of `given` is NAME=FILE.npy.
References read_references(const Arguments& arguments, const std::vector<std::string>& given);

LaunchRange read_launch_range(const Arguments& arguments);

Options report_options();
/// Prints the report, with what could not be checked on standard error. Returns the exit status.
int print_report(const Report& report, const Arguments& arguments);

/// Returns a space, then the option and its value, quoted for a shell.
std::string as_typed(const GivenOption& given);

/// Quotes a word for a shell, if it needs quoting.
std::string shell_quoted(const std::string& word);

}  // namespace ptxstep
