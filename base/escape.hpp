#pragma once

#include <string>
#include <string_view>

// Untrusted text must not pass for ptxstep's own output. `printable` keeps it from controlling a
// terminal, and these functions keep it from starting a line.

namespace ptxstep {

/// For a name or a path: each line break becomes `\x0a`.
std::string escape_line_breaks(std::string_view text);

/// For a message: printable, with every line after the first indented.
std::string printable_message(std::string_view text);

/// For a kernel's output: each line starts with a bar and ends with a newline.
std::string quote_lines(std::string_view text);

/// Escapes, as `\u009b` and the like, the control characters that JSON allows in a string.
std::string escape_controls_in_json(std::string_view json);

}  // namespace ptxstep
