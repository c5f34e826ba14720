#pragma once

#include <string>
#include <string_view>

namespace ptxstep {

/// A report for standard output: in colour if that is a terminal that wants it, and else as it is.
/// The text must already be printable.
std::string coloured_report(std::string_view text);

/// "ptxstep: ", to begin an error on standard error.
std::string error_prefix();

}  // namespace ptxstep
