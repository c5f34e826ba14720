#pragma once

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Null if the code came without that file's text.
const SourceFile* source_file_named(const Code& code, const std::string& file);

/// Without the space around it. Empty unless the code holds that file.
std::string source_line(const Code& code, const std::string& file, std::uint32_t line);
std::string source_line(const SourceFile& file, std::uint32_t line);

}  // namespace ptxstep
