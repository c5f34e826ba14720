#include "cli/common/shared_options.hpp"

#include <algorithm>
#include <cctype>
#include <iostream>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "cli/common/block_choice.hpp"
#include "cli/common/colour.hpp"
#include "ptx/exec/program/gpu_model.hpp"
#include "report/render/render.hpp"

namespace ptxstep {

namespace {

std::uint64_t read_seed(const Arguments& arguments) {
  const std::string given = arguments.text("seed").value_or("0");
  const auto seed = parse_unsigned(trim(given));
  if (!seed) {
    throw InputError("--seed {}: expected one whole number, from 0 to {}", excerpt(given),
                     UINT64_MAX);
  }
  return *seed;
}

int read_model(const Arguments& arguments) {
  const std::optional<std::string> given = arguments.text("model");
  if (!given) {
    return 0;
  }
  std::vector<std::string> names;
  for (const ptx::GpuModel& model : ptx::gpu_models()) {
    const std::string& name = names.emplace_back(fmt::format("sm_{}", model.architecture));
    if (is_among(to_lower(trim(*given)),
                 {name, name + "a", name + "f", name.substr(3), to_lower(model.name)})) {
      return model.architecture;
    }
  }
  throw InputError("--model {}: expected one of {}", excerpt(*given), join(names, ", "));
}

}  // namespace

Options joined(std::initializer_list<Options> groups) {
  Options all;
  for (const Options& group : groups) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

Options device_options() {
  return {{"device", "auto|cpu|gpu", "or gpu:N; auto is the GPU if there is one"},
          {"threads", "N", "how many cores the CPU device uses (default: all)"},
          {"timeout", "SECONDS",
           "when a launch counts as hung (default: 60 on a GPU, 600 on the CPU; 0: never)"},
          {"repeat", "N", "run each launch N times from the same inputs; they must agree"},
          {"check", "", "look for overruns, races, unwritten data, barrier misuse and NaNs"},
          {"strict", "", "--check, and report the idioms that it tolerates as findings too"},
          {"model", "sm_N", "the GPU that the CPU imitates (default: the recording's, else sm_90)"},
          {"seed", "N", "on the CPU, run threads and blocks in the random order that N picks"},
          {"only-block", "X[,Y,Z]",
           "on the CPU, run only this block; each may be a range, 2-5; may be repeated"}};
}

DeviceOptions read_device_options(const Arguments& arguments, bool block_chooses) {
  std::vector<std::string> chosen = arguments.all("only-block");
  if (block_chooses) {
    std::ranges::copy(arguments.all("block"), std::back_inserter(chosen));
  }
  const std::string name = arguments.text("device").value_or("auto");
  // Any --seed selects the CPU, even 0, which is its default order.
  return {.name = name == "auto" && arguments.has("seed") ? "cpu" : name,
          .threads = static_cast<unsigned>(arguments.whole_number("threads", 1, 4096).value_or(0)),
          .timeout_seconds = arguments.real_number("timeout"),
          .check = arguments.has("check") || arguments.has("strict"),
          .seed = read_seed(arguments),
          .blocks = parse_blocks(chosen),
          .strict = arguments.has("strict"),
          .model = read_model(arguments)};
}

std::uint64_t read_repeat(const Arguments& arguments) {
  return arguments.whole_number("repeat", 1).value_or(1);
}

Options compiler_options() {
  return {{"D,define", "K=V", "define a macro, or set a Triton constant; may be repeated"},
          {"option", "FLAG", "an NVRTC option, as --option=--fmad=false; may be repeated"}};
}

std::vector<std::string> read_compiler_options(const Arguments& arguments) {
  std::vector<std::string> options = arguments.all("option");
  for (const std::string& definition : arguments.all("define")) {
    options.push_back("--define-macro=" + definition);
  }
  return options;
}

Options output_options() {
  return {{"o,output", "SNAP", "write a snapshot of what ran"},
          {"force", "", "replace a snapshot, saved array or page that is already there"},
          {"save", "DIR", "write each buffer's final contents as DIR/NAME.npy"}};
}

OutputOptions read_output_options(const Arguments& arguments) {
  return {.snapshot = arguments.text("output"),
          .overwrite = arguments.has("force"),
          .save_folder = arguments.text("save")};
}

Options comparison_options() {
  return {{"launch", "N[-M]", "only these launches"},
          {"ulp", "N", "accept floats within N units in the last place"},
          {"rtol", "X", "accept floats with |a - b| <= atol + rtol * |a|"},
          {"atol", "X", "see --rtol"},
          {"as", "[BUFFER=]VIEW", "how to read a buffer, as x=f32[4x3]; may be repeated"}};
}

ViewChoices read_view_choices(const Arguments& arguments) {
  ViewChoices choices;
  for (const std::string& choice : arguments.all("as")) {
    choices.add(choice);
  }
  return choices;
}

CompareOptions read_comparison_options(const Arguments& arguments) {
  return {.tolerance = {arguments.whole_number("ulp", 0), arguments.real_number("rtol"),
                        arguments.real_number("atol")},
          .views = read_view_choices(arguments),
          .keeps_contents = arguments.has("html") || arguments.has(keep_contents_option)};
}

Options reference_options() {
  return {
      {"expect", "NAME=FILE.npy",
       "compare a buffer's result with this array, or with a .safetensors file; may be repeated"}};
}

References read_references(const Arguments& arguments, const std::vector<std::string>& given) {
  std::vector<Reference> references;
  for (const std::string& text : given) {
    std::ranges::move(parse_references(text), std::back_inserter(references));
  }
  return {references, read_comparison_options(arguments)};
}

LaunchRange read_launch_range(const Arguments& arguments) {
  return parse_launch_range(arguments.text("launch").value_or("0-"));
}

Options report_options() {
  return {{"all", "", "leave nothing out of the report"},
          {"json", "", "print the report as one JSON object"}};
}

int print_report(const Report& report, const Arguments& arguments) {
  std::cout << (arguments.has("json") ? render_json(report)
                                      : coloured_report(render_text(report, arguments.has("all"))))
            << std::flush;
  std::vector<std::string> problems = report.all_problems();
  std::ranges::transform(problems, problems.begin(), printable_message);
  if (!problems.empty()) {
    const std::size_t maximum = arguments.has("all") ? problems.size() : 5;
    std::cerr << "ptxstep: not checked: "
              << join_at_most(problems, "\nptxstep: not checked: ", maximum) << '\n';
  }
  return exit_code(report.status());
}

std::string as_typed(const GivenOption& given) {
  const std::string name = given.option == "define" ? " -D" : " --" + given.option;
  return given.value.empty()
             ? name
             : name + (given.value.starts_with('-') ? "=" : " ") + shell_quoted(given.value);
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain_character = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("/._-+=:,@", {&c, 1});
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain_character)) {
    return word;
  }
  if (printable(word) != word || contains(word, "\n")) {
    // The shell decodes escapes inside $'…'.
    std::string text;
    for (const char c : word) {
      text += c == '\\' || c == '\'' ? std::string{'\\', c} : std::string{c};
    }
    return "$'" + printable(escape_line_breaks(text)) + "'";
  }
  const auto pieces = split(word, '\'');
  return "'" + join({pieces.begin(), pieces.end()}, R"('\'')") + "'";
}

}  // namespace ptxstep
