#include <algorithm>
#include <iostream>

#include "base/text.hpp"
#include "cli/common/colour.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "replay/diff/diff.hpp"
#include "report/html/snapshot_page.hpp"
#include "report/show/show_buffer.hpp"
#include "report/show/show_launch.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

PrintFormat read_print_format(const Arguments& arguments) {
  const std::string name = to_lower(arguments.text("format").value_or("text"));
  if (arguments.has("json") && arguments.has("format")) {
    throw InputError("--json and --format each choose the output; give one of them");
  }
  if (arguments.has("json")) {
    return PrintFormat::JsonObject;
  }
  if (name == "matlab" || name == "octave") {
    return PrintFormat::Matlab;
  }
  if (name != "text" && name != "csv") {
    throw InputError("--format {}: expected text, matlab or csv", name);
  }
  return name == "csv" ? PrintFormat::Csv : PrintFormat::Text;
}

std::size_t the_one_launch(const Snapshot& snapshot, LaunchRange launches,
                           std::string_view purpose) {
  if (launches.first != launches.last && launches.first + 1 != snapshot.size()) {
    throw InputError("{} needs one launch: choose among the {} with --launch N", purpose,
                     snapshot.size());
  }
  return launches.first;
}

void show_code(const Launch& launch, const std::string& form) {
  const Code& code = *launch.code;
  if (form != "ptx" && form != "source") {
    throw InputError("--code {}: expected ptx or source", form);
  }
  if (form == "source" && !code.source && !code.listings.empty()) {
    for (const SourceFile& listing : code.listings) {
      std::cout << printable(code.listings.size() == 1
                                 ? listing.text
                                 : fmt::format("==> {} <==\n{}\n", listing.name, listing.text));
    }
    return;
  }
  if (form == "ptx" ? !code.has_ptx() : !code.source) {
    throw InputError("the snapshot has no {} for {}", form == "ptx" ? "PTX" : "source", code.name);
  }
  std::cout << printable(form == "ptx" ? code.ptx_text() : code.source->main.text);
}

std::string launches_as_text(const Snapshot& snapshot, const ShowBufferOptions& options) {
  const LaunchRange& launches = options.launches;
  const bool is_list = launches.first != launches.last;
  std::string text = is_list ? launch_list_text(snapshot, launches, options.all) : "";
  if (!is_list || snapshot.size() == 1) {
    text += (is_list ? "\n" : "") +
            launch_text(launches.first, snapshot.at(launches.first), options.views, options.all);
  }
  const std::string next = command_after_show(snapshot, launches);
  return next.empty() ? text : text + printable("next: " + next + "\n");
}

void show_as_matlab(const Snapshot& snapshot, const Launch& launch, ShowBufferOptions options) {
  std::vector<std::string> names;
  for (const Buffer& buffer : launch.buffers) {
    const std::vector<const Tensor*> tensors = tensors_in(launch, buffer);
    std::ranges::transform(tensors, std::back_inserter(names), &Tensor::name);
    if (tensors.empty() && !is_margin(buffer)) {
      names.push_back(buffer.name);
    }
  }
  const std::vector<std::string> variables = matlab_variables(names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    options.matlab_variable = variables[i];
    show_buffer(std::cout, snapshot, names[i], options);
  }
}

void show_launches(const Snapshot& snapshot, const ShowBufferOptions& options) {
  const LaunchRange& launches = options.launches;
  if (options.format == PrintFormat::JsonObject) {
    std::cout << snapshot_json(snapshot, launches, options.views);
  } else if (options.format == PrintFormat::Csv) {
    throw InputError("--format csv prints one buffer: name it after the snapshot");
  } else if (options.format == PrintFormat::Matlab) {
    const Launch launch = snapshot.at(the_one_launch(snapshot, launches, "--format matlab")).launch;
    show_as_matlab(snapshot, launch, options);
  } else {
    std::cout << coloured_report(launches_as_text(snapshot, options));
  }
}

int execute_show(const Arguments& arguments) {
  const PageOutput page("show", arguments);
  const Snapshot snapshot(arguments.operands().front());
  const ShowBufferOptions options{.launches = checked_range(snapshot, read_launch_range(arguments)),
                                  .before = arguments.has("before"),
                                  .views = read_view_choices(arguments),
                                  .format = read_print_format(arguments),
                                  .all = arguments.has("all")};
  if (!snapshot.is_finished()) {
    std::cerr << "ptxstep: warning: " << printable(snapshot.unfinished_message()) << '\n';
  }
  if (arguments.has("verify")) {
    snapshot.verify();
  }
  if (snapshot.size() == 0 && snapshot.fingerprint_batches() != 0) {
    std::cerr << "ptxstep: it holds only fingerprints, which `diff` compares with another run's\n";
  }
  const std::optional<std::string> buffer =
      arguments.operands().size() == 2 ? std::optional(arguments.operands()[1]) : std::nullopt;
  if (const auto form = arguments.text("code")) {
    if (arguments.has("html")) {
      throw InputError("--code prints plain text, so it does not go with --html");
    }
    if (options.format != PrintFormat::Text) {
      throw InputError("--code prints plain text, so it goes with neither --json nor --format");
    }
    show_code(snapshot.at(the_one_launch(snapshot, options.launches, "--code")).launch,
              to_lower(*form));
    return 0;
  }
  check_view_choices(buffer ? ViewChoices{.named = options.views.named} : options.views, snapshot,
                     options.launches);
  const auto describe_page = [&] {
    html::Page made = snapshot_page(snapshot, buffer, options);
    set_if_present(made.verdict, "next", command_after_show(snapshot, options.launches));
    return made;
  };
  page.deliver(describe_page, [&] {
    buffer ? show_buffer(std::cout, snapshot, *buffer, options) : show_launches(snapshot, options);
  });
  return 0;
}

}  // namespace

CliCommand show_command_line() {
  return {.name = "show",
          .summary = "list a snapshot's launches, or print one of them, a tensor or a buffer",
          .operands = "SNAP [BUFFER]",
          .min_operands = 1,
          .max_operands = 2,
          .options =
              joined({{{"launch", "N[-M]", "show one launch in full, or list a range of them"},
                       {"before", "", "a buffer as it was before the launch, not after"},
                       {"as", "[BUFFER=]VIEW", "how to read the buffer, as f32[4x3,ld=8]"},
                       {"format", "text|matlab|csv", "how to print the buffer"},
                       {"code", "ptx|source", "print the launch's code"},
                       {"verify", "", "first check all the snapshot's data against its checksums"}},
                      report_options(),
                      page_option_with_force()}),
          .example = "ptxstep show stpmv.snap ap --as 'f32[packed-upper,n=100]' --format matlab",
          .run = execute_show};
}

}  // namespace ptxstep
