#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Checks the syntax of the whole text, but not what its instructions mean, so an unknown
/// instruction is not an error. Throws InputError as "FILE:LINE: cause".
Module parse_module(std::string text, std::string file_name);

/// The statements of a function that `module` defines.
Body parse_body(const Module& module, const Function& function);

/// False if the text surely has no call through a pointer. It is much quicker than parsing.
bool may_call_indirectly(std::string_view text);

/// False if the text surely has no instruction of that category with a modifier. It does no
/// parsing.
bool may_have_instruction(std::string_view text, Category category);

/// Reads only `.version` and `.target`. Empty if the text does not start as PTX does.
std::optional<Header> read_header(std::string_view text);

}  // namespace ptxstep::ptx
