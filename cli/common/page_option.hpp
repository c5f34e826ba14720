#pragma once

#include <functional>

#include "cli/common/shared_options.hpp"
#include "report/html/page.hpp"

namespace ptxstep {

Options page_option();
/// For a command that has no other use for --force.
Options page_option_with_force();

/// What --html asks for. Without it, only the terminal's output is made.
class PageOutput {
 public:
  /// Throws InputError if the page could not be written, so that no work is done in vain.
  PageOutput(std::string command, const Arguments& arguments);

  /// Writes the page and calls `print`.
  void deliver(const std::function<html::Page()>& make, const std::function<void()>& print) const;
  /// Returns the exit status.
  int deliver(const Report& report) const;

 private:
  void check_destination() const;
  html::PageCommands commands() const;

  std::string command_;
  const Arguments& arguments_;
  std::optional<fs::path> path_;
};

}  // namespace ptxstep
