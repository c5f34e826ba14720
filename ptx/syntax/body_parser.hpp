#pragma once

#include "ptx/syntax/lexer.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Reads a function's body, braces included. A `.file` inside it is added to `files`.
Body read_body(Lexer& lexer, const Function& function, std::map<std::uint64_t, std::string>& files);

/// Reads what follows `.file` into `files`.
void read_file_directive(Lexer& lexer, std::map<std::uint64_t, std::string>& files);

}  // namespace ptxstep::ptx
