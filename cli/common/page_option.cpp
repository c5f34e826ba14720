#include "cli/common/page_option.hpp"

#include <algorithm>

#include <unistd.h>

#include "base/text.hpp"
#include "report/html/report_page.hpp"

namespace ptxstep {
namespace {

fs::path resolved_path(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool is_or_lies_in(const fs::path& path, const fs::path& other) {
  const fs::path inner = resolved_path(path);
  const fs::path outer = resolved_path(other);
  return !outer.empty() && std::ranges::mismatch(inner, outer).in2 == outer.end();
}

}  // namespace

Options page_option() { return {{"html", "FILE", "also write it as a self-contained web page"}}; }

Options page_option_with_force() {
  return joined(
      {page_option(), {{"force", "", "let --html replace a file that is already there"}}});
}

PageOutput::PageOutput(std::string command, const Arguments& arguments)
    : command_(std::move(command)), arguments_(arguments), path_(arguments.text("html")) {
  if (path_) {
    check_destination();
  }
}

void PageOutput::check_destination() const {
  const std::string name = path_->string();
  if (!path_->has_filename() || name.starts_with('-')) {
    throw InputError("--html {}: expected the name of the file to write, such as report.html",
                     name);
  }
  std::vector<std::string> others = arguments_.operands();
  others.resize(command_ == "show" ? 1 : others.size());
  for (const char* option : {"output", "with"}) {
    std::ranges::copy(arguments_.all(option), std::back_inserter(others));
  }
  for (const std::string& other : others) {
    if (is_or_lies_in(*path_, other)) {
      throw InputError("--html {}: it would be written in or over {}", name, other);
    }
  }
  std::error_code error;
  const fs::file_status status = fs::symlink_status(*path_, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    throw InputError("--html {}: it is already there, and is not an ordinary file", name);
  }
  // An empty file, such as mktemp leaves, may be replaced without --force.
  if (fs::exists(status) && !fs::is_empty(*path_) && !arguments_.has("force")) {
    throw InputError("--html {}: it already exists; --force replaces it", name);
  }
  const fs::path folder = path_->has_parent_path() ? path_->parent_path() : ".";
  if (::access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    throw InputError("--html {}: cannot write in {}: {}", name, folder.string(),
                     last_system_error());
  }
}

html::PageCommands PageOutput::commands() const {
  const std::string first = shell_quoted(arguments_.operands().front());
  std::string start = "ptxstep " + command_;
  for (const std::string& operand : arguments_.operands()) {
    start += " " + shell_quoted(operand);
  }
  html::PageCommands commands{start, command_ == "show" ? "ptxstep show " + first : start};
  // Launches that feed one another cannot be run alone, so their results are saved first.
  const bool needs_saving = command_ == "run" || arguments_.has("chain");
  std::string comparing;
  for (const GivenOption& given : arguments_.in_order()) {
    const std::string option = as_typed(given);
    commands.typed += option;
    if (given.option == "as") {
      commands.views += option;
    } else if (needs_saving && is_among(given.option, {"ulp", "rtol", "atol"})) {
      comparing += command_ == "run" ? "" : option;
    } else if (!is_among(given.option, {"html", "force", "json", "all", "output", "save", "trace",
                                        "trace-block", "format", "expect"}) &&
               (given.option != "launch" || needs_saving)) {
      commands.to_narrow += option;
    }
  }
  if (needs_saving) {
    commands.to_narrow += fmt::format(" -o again.snap; ptxstep {} again.snap{}",
                                      command_ == "run" ? "show" : "diff " + first, comparing);
  }
  return commands;
}

void PageOutput::deliver(const std::function<html::Page()>& make,
                         const std::function<void()>& print) const {
  // Text is printed first, so that it survives a failure to write the page. JSON is printed last,
  // so that such a failure does not add a second object.
  const bool prints_first = !arguments_.has("json");
  if (prints_first) {
    print();
  }
  if (path_) {
    write_file(*path_, html::render_page(make(), commands()), 0600);
  }
  if (!prints_first) {
    print();
  }
}

int PageOutput::deliver(const Report& report) const {
  int status = 0;
  deliver([&] { return report_page(report); }, [&] { status = print_report(report, arguments_); });
  return status;
}

}  // namespace ptxstep
