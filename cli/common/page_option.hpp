#pragma once

#include <functional>

#include "cli/common/shared_options.hpp"
#include "report/html/page.hpp"

namespace ptxstep {

Options page_option();
/// Adds --force too, for a command that does not already have it.
Options page_option_with_force();

/// Prints a command's output, and also writes it as a web page if --html was given.
class PageOutput {
 public:
  /// Throws InputError if the page's path cannot be written, before the command does any work.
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
