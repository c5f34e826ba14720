#include "investigate/shrink/short_names.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep::shrink {

bool has_source_extension(std::string_view path) {
  return is_among(to_lower(path.substr(std::min(path.rfind('.'), path.size()))),
                  {".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx", ".inl",
                   ".inc", ".py"});
}

const std::string& ShortNames::of(std::string_view path) {
  const auto [entry, is_new] =
      names_.try_emplace(without(std::string(path), virtual_source_folder));
  if (is_new) {
    const std::string_view base = path.substr(path.find_last_of("/\\") + 1);
    entry->second = base;
    for (int number = 2; !taken_.insert(entry->second).second; ++number) {
      entry->second = fmt::format("{}-{}", number, base);
    }
  }
  return entry->second;
}

std::string ShortNames::in(std::string text) const {
  // Replace the longest paths first, because one path may be a suffix of another.
  std::vector<std::pair<std::string_view, std::string_view>> longest_first(names_.begin(),
                                                                           names_.end());
  std::ranges::sort(longest_first, std::greater(),
                    [](const auto& each) { return each.first.size(); });
  for (const auto& [path, name] : longest_first) {
    if (path.find_first_of("/\\") == std::string_view::npos) {
      continue;
    }
    for (std::size_t at = text.find(path); at != std::string::npos;
         at = text.find(path, at + name.size())) {
      text.replace(at, path.size(), name);
    }
  }
  return text;
}

}  // namespace ptxstep::shrink
