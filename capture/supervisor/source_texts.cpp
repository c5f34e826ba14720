#include "capture/supervisor/source_texts.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t largest_python_file = 8 * mib;
constexpr std::size_t longest_line_kept = 400;

std::string_view line_in(std::string_view text, std::uint32_t number) {
  for (std::uint32_t line = 1; line < number && !text.empty(); ++line) {
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  }
  return trim(text.substr(0, text.find('\n')));
}

}  // namespace

const std::string& SourceTexts::text_of_file(const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  std::error_code error;
  // A relative path is from the program's folder at the time, which is not known.
  if (is_new && path.starts_with('/') && fs::is_regular_file(path, error)) {
    try {
      entry->second = read_file(path, largest_python_file);
    } catch (const Error&) {
      entry->second.clear();
    }
  }
  return entry->second;
}

void SourceTexts::complete(OperatorSite& site) {
  for (std::optional<HostLine>* place : {&site.host, &site.forward}) {
    if (*place) {
      (*place)->text =
          line_in(text_of_file((*place)->file), (*place)->line).substr(0, longest_line_kept);
    }
  }
}

void SourceTexts::add_listings(Code& code) {
  const std::string ptx = code.ptx_text();
  for (std::size_t at = ptx.find(".file"); at != std::string::npos;
       at = ptx.find(".file", at + 1)) {
    const std::string_view line = std::string_view(ptx).substr(at, ptx.find('\n', at) - at);
    const std::vector<std::string_view> parts = split(line, '"');
    if (parts.size() < 3 || !parts[1].ends_with(".py") ||
        std::ranges::count(code.listings, parts[1], &SourceFile::name) != 0) {
      continue;
    }
    const std::string name(parts[1]);
    if (const std::string& text = text_of_file(name); !text.empty()) {
      code.listings.push_back({name, text});
    }
  }
}

}  // namespace ptxstep
