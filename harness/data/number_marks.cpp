#include "harness/data/number_marks.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

/// Replaces typographic minus signs, spaces and apostrophes with their ASCII twins.
std::string ascii_number_marks(std::string_view cell) {
  using Replacement = std::pair<std::string_view, char>;
  static constexpr std::array<Replacement, 5> replacements{
      {{"\u2212", '-'}, {"\u00A0", ' '}, {"\u202F", ' '}, {"\u2009", ' '}, {"\u2019", '\''}}};
  std::string text;
  while (!cell.empty()) {
    const auto* const found = std::ranges::find_if(
        replacements, [&](const Replacement& pair) { return cell.starts_with(pair.first); });
    const bool replaced = found != replacements.end();
    text += replaced ? found->second : cell[0];
    cell.remove_prefix(replaced ? found->first.size() : 1);
  }
  return text;
}

bool digits_group_in_threes(std::string_view whole_part, char mark) {
  if (whole_part.starts_with('-') || whole_part.starts_with('+')) {
    whole_part.remove_prefix(1);
  }
  const auto groups = split(whole_part, mark);
  const auto fits = [&](const std::string_view& group) {
    const bool first = &group == groups.data();
    return group.find_first_not_of("0123456789") == std::string_view::npos &&
           (first ? !group.empty() && group.size() <= 3 && group[0] != '0' : group.size() == 3);
  };
  return std::ranges::all_of(groups, fits);
}

}  // namespace

std::optional<std::string> plain_number(std::string_view cell, char decimal) {
  std::string text = ascii_number_marks(cell);
  const std::size_t found = text.find_first_of(decimal == '.' ? ", '" : ". '");
  if (found != std::string::npos) {
    const char mark = text[found];
    const std::string_view whole_part = std::string_view(text).substr(0, text.find(decimal));
    if (text.rfind(mark) >= whole_part.size() || !digits_group_in_threes(whole_part, mark)) {
      return std::nullopt;
    }
    std::erase(text, mark);
    if (decimal == ',' && contains(text, ".")) {
      return std::nullopt;
    }
  }
  std::ranges::replace(text, decimal, '.');
  return text;
}

NumberReadings readings_of(std::string_view cell) {
  const auto reads_with = [&](char decimal) {
    const auto text = plain_number(cell, decimal);
    return text && is_number_text(*text);
  };
  return {.with_point = reads_with('.'), .with_comma = reads_with(',')};
}

}  // namespace ptxstep
