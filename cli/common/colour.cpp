#include "cli/common/colour.hpp"

#include <optional>

#include <unistd.h>

#include "base/files.hpp"
#include "base/finding.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

// The terminal's own palette, which suits its background whether that is light or dark.
namespace paint {
constexpr std::string_view good = "1;32";
constexpr std::string_view bad = "1;31";
constexpr std::string_view doubtful = "1;33";
constexpr std::string_view remark = "33";
constexpr std::string_view command = "36";
constexpr std::string_view heading = "1";
}  // namespace paint

bool wants_colour(int descriptor) {
  return is_capable_terminal(descriptor) && !environment_variable("NO_COLOR");
}

std::string painted(std::string_view text, std::string_view colour) {
  return fmt::format("\x1b[{}m{}\x1b[0m", colour, text);
}

/// Returns the colour for `label`, the text before a line's first colon.
std::optional<std::string_view> paint_for_label(std::string_view label, bool is_verdict) {
  if (is_verdict && label == "ok") {
    return paint::good;
  }
  if (is_verdict && is_among(label, {"differs", "fault"})) {
    return paint::bad;
  }
  if (is_verdict && label == "error") {
    return paint::doubtful;
  }
  if (label.starts_with("  ") && parse_finding_kind(trim(label))) {
    return paint::bad;
  }
  if (label == "note") {
    return paint::remark;
  }
  return is_among(label, {"verdict", "also"}) ? std::optional(paint::heading) : std::nullopt;
}

std::string coloured_line(std::string_view line, bool is_verdict) {
  if (line.starts_with("next: ")) {
    return painted(line, paint::command);
  }
  if (line.starts_with("launch ") && contains(line, ":")) {
    return painted(line, paint::heading);
  }
  const std::size_t colon = line.find(':');
  const auto colour = colon == std::string_view::npos
                          ? std::nullopt
                          : paint_for_label(line.substr(0, colon), is_verdict);
  return colour ? painted(line.substr(0, colon + 1), *colour) + std::string(line.substr(colon + 1))
                : std::string(line);
}

}  // namespace

std::string coloured_report(std::string_view text) {
  if (!wants_colour(STDOUT_FILENO)) {
    return std::string(text);
  }
  const std::vector<std::string_view> lines = split(text, '\n');
  // Only the report's last line before "next:" is coloured as a verdict, so that a kernel's printf
  // output cannot pass for one.
  std::size_t verdict = lines.size() - 1;
  while (verdict != 0 && (lines[verdict].empty() || lines[verdict].starts_with("next: "))) {
    --verdict;
  }
  std::vector<std::string> coloured;
  coloured.reserve(lines.size());
  for (const std::string_view line : lines) {
    coloured.push_back(coloured_line(line, coloured.size() == verdict));
  }
  return join(coloured, "\n");
}

std::string error_prefix() {
  return (wants_colour(STDERR_FILENO) ? painted("ptxstep:", paint::bad) : "ptxstep:") + " ";
}

}  // namespace ptxstep
