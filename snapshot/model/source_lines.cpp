#include "snapshot/model/source_lines.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {

const SourceFile* source_file_named(const Code& code, const std::string& file) {
  if (!code.source) {
    return nullptr;
  }
  const auto is_named = [&](const SourceFile& each) {
    return file == each.name || file.ends_with("/" + each.name);
  };
  if (is_named(code.source->main)) {
    return &code.source->main;
  }
  const auto header = std::ranges::find_if(code.source->headers, is_named);
  return header != code.source->headers.end() ? &*header : nullptr;
}

std::string source_line(const Code& code, const std::string& file, std::uint32_t line) {
  const SourceFile* source = source_file_named(code, file);
  return source != nullptr ? source_line(*source, line) : "";
}

std::string source_line(const SourceFile& file, std::uint32_t line) {
  const auto lines = split(file.text, '\n');
  constexpr std::size_t longest = 200;
  return line != 0 && line <= lines.size() ? std::string(trim(lines[line - 1]).substr(0, longest))
                                           : "";
}

}  // namespace ptxstep
