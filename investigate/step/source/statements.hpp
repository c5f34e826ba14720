#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "snapshot/model/code.hpp"

// Parses CUDA C++ and Python just far enough to compare two versions of a source.

namespace ptxstep {

struct SourceToken {
  std::string text;
  std::uint32_t line = 0;
  bool follows_space = false;

  bool is_name() const;
  bool is_number() const;
};

/// A statement, a brace, a preprocessor line, or the head of a function, branch or loop.
struct Statement {
  std::vector<SourceToken> tokens;
  std::size_t file = 0;
  std::uint32_t depth = 0;  ///< The nesting depth of braces, or of indentation in Python.
  bool is_python = false;

  bool is(std::string_view text) const { return tokens.size() == 1 && tokens[0].text == text; }
  bool is_brace() const { return is("{") || is("}"); }
  bool is_directive() const { return tokens[0].text == "#"; }
  /// Whether it decides which statements run.
  bool is_control() const;
  /// Whether it is a barrier, a fence, an atomic or the like.
  bool synchronises() const;
  bool spans(std::uint32_t line) const {
    return tokens.front().line <= line && line <= tokens.back().line;
  }
  /// Returns a key that is equal for statements that differ only in spacing and comments.
  std::string key() const;
  std::set<std::string> names() const;
  /// Returns the index of the first `=`, `+=` or the like outside brackets, or the token count.
  std::size_t assignment() const;
  /// The names whose values it may change.
  std::set<std::string> written_names() const;
};

using Statements = std::vector<Statement>;

/// Returns the statements of all the files, in order. A file whose name ends in .py is Python.
Statements split_statements(std::span<const SourceFile> files);

/// 1 for an opening bracket of any kind, -1 for a closing one, and otherwise 0.
int nesting_of(const SourceToken& token);

}  // namespace ptxstep
