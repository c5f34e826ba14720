#pragma once

#include <vector>

#include "ptx/syntax/lexer.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Whether the next token names a state space, and so starts a declaration.
bool at_declaration(const Lexer& lexer);

/// Parses a statement such as `.global .align 4 .b8 a[4] = {1}, b;`.
std::vector<Variable> parse_declaration(Lexer& lexer);

/// Parses a list of parameters in parentheses, if there is one.
std::vector<Variable> parse_parameters(Lexer& lexer);

/// Skips from an opening bracket past the one that closes it.
void skip_bracketed(Lexer& lexer, std::string_view open, std::string_view close);

/// Skips past the next semicolon.
void skip_statement(Lexer& lexer);

}  // namespace ptxstep::ptx
