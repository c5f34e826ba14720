#pragma once

// Text from a snapshot enters generated C++ only as one of these string literals: never as a
// comment or a name.

#include <string>
#include <string_view>

namespace ptxstep {

/// A literal of exactly those bytes, written in printable ASCII.
std::string cpp_literal(std::string_view bytes);

/// A literal that is one line, and safe to print on a terminal.
std::string cpp_literal_to_print(std::string_view text);

}  // namespace ptxstep
