#pragma once

// Text from a snapshot enters generated C++ only as one of these string literals: never as a
// comment or a name.

#include <string>
#include <string_view>

namespace ptxstep {

/// Returns a string literal of exactly these bytes, written in printable ASCII.
std::string cpp_literal(std::string_view bytes);

/// Returns a string literal whose value is one line that is safe to print on a terminal.
std::string cpp_literal_to_print(std::string_view text);

}  // namespace ptxstep
