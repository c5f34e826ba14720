#include "ptx/debug/inlined_names.hpp"

#include <vector>

#include "base/text.hpp"

namespace ptxstep::debug {
namespace {

std::vector<std::string_view> directive_words(std::string_view line) {
  constexpr std::string_view gaps = " \t\r,+";
  std::vector<std::string_view> words;
  line = line.substr(0, line.find("//"));
  for (std::size_t at = line.find_first_not_of(gaps); at != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(gaps, at);
    words.push_back(line.substr(at, end - at));
    at = line.find_first_not_of(gaps, end);
  }
  return words;
}

/// Maps each label in .debug_str to its string, which PTX spells as a list of bytes.
std::map<std::string_view, std::string> labelled_strings(std::string_view ptx) {
  std::map<std::string_view, std::string> strings;
  std::string* current = nullptr;
  for (const std::string_view line : split(ptx.substr(0, ptx.find('}')), '\n')) {
    const std::vector<std::string_view> words = directive_words(line);
    if (words.size() == 1 && words[0].ends_with(':')) {
      current = &strings[words[0].substr(0, words[0].size() - 1)];
    }
    for (std::size_t i = 1; i < words.size() && words[0] == ".b8" && current != nullptr; ++i) {
      if (const std::uint64_t byte = parse_unsigned(words[i]).value_or(0); byte != 0) {
        current->push_back(static_cast<char>(byte));
      } else {
        current = nullptr;
      }
    }
  }
  return strings;
}

}  // namespace

std::map<std::pair<std::uint64_t, std::uint32_t>, std::string> read_inlined_names(
    std::string_view ptx) {
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::string> names;
  const std::size_t section = ptx.rfind(".debug_str");
  if (section == std::string_view::npos) {
    return names;
  }
  const auto strings = labelled_strings(ptx.substr(section));
  constexpr std::string_view key = "function_name";
  for (std::size_t at = ptx.find(key); at < section; at = ptx.find(key, at + 1)) {
    const std::size_t start = ptx.rfind('\n', at) + 1;
    const auto words = directive_words(ptx.substr(start, ptx.find('\n', at) - start));
    if (words.size() > 5 && words[0] == ".loc" && strings.contains(words[5])) {
      names.try_emplace({parse_unsigned(words[1]).value_or(0),
                         static_cast<std::uint32_t>(parse_unsigned(words[2]).value_or(0))},
                        strings.at(words[5]));
    }
  }
  return names;
}

}  // namespace ptxstep::debug
