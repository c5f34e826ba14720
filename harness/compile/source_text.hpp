#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// The same text with spaces in place of its comments, so that positions still hold.
std::string blank_comments(std::string_view source);

/// The position of the parenthesis that closes the one at `open`, or npos.
std::size_t closing_parenthesis(std::string_view text, std::size_t open);

/// A file name in an `#include` or a `__has_include`.
struct IncludeMention {
  std::size_t position = 0;  ///< Of its opening quote or bracket.
  std::string name;
  bool quoted = false;
};

/// Finds every mention outside comments, regardless of any `#if` around it.
std::vector<IncludeMention> find_includes(std::string_view text);

/// A `__global__` function as it is written. Macros are not expanded.
struct KernelDeclaration {
  std::string name;
  std::string template_head;            ///< Such as "template <typename T>".
  std::vector<std::string> parameters;  ///< Such as "const float* x".
};

std::vector<KernelDeclaration> find_kernel_declarations(std::string_view text);

/// "x" for "const float* x". Empty if the declaration gives no name.
std::string declared_name(std::string_view parameter);

/// The name that messages and line information are to give for the file.
std::string name_for_compiler(const SourceFile& file);

/// Puts a #line directive with that name before `text`.
std::string under_name_of(const SourceFile& file, std::string_view text);

/// The file's text, with each #include of a collected header naming `path_of` it.
std::string with_includes_replaced(const SourceFile& file,
                                   const std::function<std::string(const std::string&)>& path_of);

}  // namespace ptxstep
