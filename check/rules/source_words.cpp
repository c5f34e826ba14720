#include "check/rules/source_words.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

bool is_in_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

bool suggests_unsigned(std::string_view spelling) {
  const std::string word = to_lower(spelling);
  if (std::isdigit(static_cast<unsigned char>(word.front())) != 0) {
    return contains(word, "u") || word.starts_with("0x");
  }
  const auto starts_it = [&](std::string_view start) { return word.starts_with(start); };
  return std::ranges::any_of(std::array{"unsigned", "make_unsigned", "uint", "u_int", "ulong",
                                        "ull", "u32", "u64", "size_t", "sizeof"},
                             starts_it);
}

}  // namespace

SourceWords::SourceWords(std::string_view line) {
  line = line.substr(0, line.find("//"));
  for (const auto* start = std::ranges::find_if(line, is_in_word); start != line.end();) {
    const auto* end = std::find_if_not(start, line.end(), is_in_word);
    words_.emplace_back(start, end);
    start = std::find_if(end, line.end(), is_in_word);
  }
}

bool SourceWords::has(std::string_view word) const { return std::ranges::count(words_, word) != 0; }

bool SourceWords::may_be_unsigned() const { return std::ranges::any_of(words_, suggests_unsigned); }

}  // namespace ptxstep::ptx
