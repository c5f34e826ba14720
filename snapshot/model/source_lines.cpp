#include "snapshot/model/source_lines.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {

const SourceFile* source_file_named(const Code& code, const std::string& file) {
  const auto is_named = [&](const SourceFile& each) {
    return file == each.name || file.ends_with("/" + each.name);
  };
  if (const auto listing = std::ranges::find_if(code.listings, is_named);
      listing != code.listings.end()) {
    return &*listing;
  }
  if (!code.source) {
    return nullptr;
  }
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

void add_users_lines(Finding& finding, const OperatorSite& site, const Code* code) {
  if (finding.site.name.empty()) {
    finding.site = site;
  }
  // A spec's source is a file that the user has open. That of a framework's kernel may be none.
  if (finding.source.empty() && finding.line && code != nullptr &&
      (!code->listings.empty() || site.host)) {
    finding.source = source_line(*code, finding.file, *finding.line);
  }
}

}  // namespace ptxstep
