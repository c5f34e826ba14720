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

bool is_keyword_or_signed_type(std::string_view word) {
  return is_among(word, {"if", "for", "while", "switch", "return", "int", "long", "short", "char",
                         "signed", "float", "double", "int32_t", "int64_t", "ptrdiff_t"});
}

}  // namespace

SourceWords::SourceWords(std::string_view line) : line_(line.substr(0, line.find("//"))) {
  line = line_;
  for (const auto* start = std::ranges::find_if(line, is_in_word); start != line.end();) {
    const auto* end = std::find_if_not(start, line.end(), is_in_word);
    words_.emplace_back(start, end);
    start = std::find_if(end, line.end(), is_in_word);
  }
}

bool SourceWords::has(std::string_view word) const { return std::ranges::count(words_, word) != 0; }

std::string_view SourceWords::after(std::string_view word) const {
  return trim({word.end(), line_.end()});
}

std::string_view SourceWords::before(std::string_view word) const {
  return trim({line_.begin(), word.begin()});
}

bool SourceWords::may_be_unsigned() const {
  // In `size_t bytes = n * n`, the declared type has no say in the product.
  const auto* start = std::ranges::find_if_not(
      line_, [](unsigned char c) { return is_in_word(c) || std::isspace(c) != 0; });
  start = start != line_.end() && *start == '=' ? start : line_.begin();
  return std::ranges::any_of(words_, [&](std::string_view word) {
    return word.begin() >= start && suggests_unsigned(word);
  });
}

bool SourceWords::subscripts(std::string_view name) const {
  return std::ranges::any_of(
      words_, [&](std::string_view word) { return word == name && after(word).starts_with('['); });
}

bool SourceWords::casts_pointer() const {
  return std::ranges::any_of(words_, [&](std::string_view word) {
    const std::string_view rest = after(word);
    const std::string_view past_star = rest.starts_with('*') ? trim(rest.substr(1)) : "";
    return past_star.starts_with(')') || past_star.starts_with('>');
  });
}

std::vector<std::string_view> SourceWords::possible_casts() const {
  std::vector<std::string_view> names;
  for (const std::string_view word : words_) {
    const std::string_view rest = after(word);
    const std::string_view past_bracket = rest.starts_with(')') ? trim(rest.substr(1)) : "";
    const bool is_in_brackets = before(word).ends_with('(') && !past_bracket.empty() &&
                                (is_in_word(past_bracket.front()) || past_bracket.starts_with('('));
    if ((is_in_brackets || rest.starts_with('(') || rest.starts_with(">(")) &&
        !is_keyword_or_signed_type(word)) {
      names.push_back(word);
    }
  }
  return names;
}

}  // namespace ptxstep::ptx
