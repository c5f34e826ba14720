#pragma once

#include <string>
#include <string_view>

namespace ptxstep {

/// Colours a report if standard output is a capable terminal and NO_COLOR is not set. The text must
/// already be printable.
std::string coloured_report(std::string_view text);

/// "ptxstep: ", to begin an error on standard error.
std::string error_prefix();

}  // namespace ptxstep
