#pragma once

#include <string>

#include "replay/result/report.hpp"

namespace ptxstep {

/// Renders the first cause in full, and the rest in a few lines unless `all` is set. What could not
/// be checked is omitted: the caller prints Report::all_problems to standard error.
std::string render_text(const Report& report, bool all = false);

/// One JSON object.
std::string render_json(const Report& report);

/// The object that --json prints when a command could not start or go on.
std::string render_error_json(const std::string& message);

/// "3 launches identical, 1 different", and the device if one ran them.
std::string describe_verdicts(const Report& report);

/// The median, with the least and greatest if there are several.
std::string describe_times(std::vector<double> milliseconds);

/// A finding's kind and message, then its place and that line's text on lines of their own.
std::string describe_finding(const Finding& finding);

}  // namespace ptxstep
