#pragma once

#include "base/finding.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Null if the code came without that file's text.
const SourceFile* source_file_named(const Code& code, const std::string& file);

/// These return the line, trimmed of white space. Empty if the code lacks that file or line.
std::string source_line(const Code& code, const std::string& file, std::uint32_t line);
std::string source_line(const SourceFile& file, std::uint32_t line);

/// Gives the finding its operator's site, unless it has one, and its line's text from the listings.
void add_users_lines(Finding& finding, const OperatorSite& site, const Code* code);

}  // namespace ptxstep
