#pragma once

#include <string>
#include <string_view>

// A stranger's text must not pass for ptxstep's own. `printable` keeps it from driving a terminal,
// and these keep it from starting a line.

namespace ptxstep {

/// For a name or a path: each line break becomes `\x0a`.
std::string escape_line_breaks(std::string_view text);

/// For a message: printable, with every line after the first indented.
std::string printable_message(std::string_view text);

/// For what a kernel printed: each line behind a bar, and ended.
std::string quote_lines(std::string_view text);

/// Rewrites as `\u009b` and the like what JSON allows in a string but a terminal would act on.
std::string escape_controls_in_json(std::string_view json);

}  // namespace ptxstep
