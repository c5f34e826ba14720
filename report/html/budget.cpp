#include "report/html/budget.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::html {

std::string embeddable(const Json& json) {
  std::string text;
  for (const char c : dump_json(json)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

std::string clipped(std::string_view text, std::size_t maximum) {
  if (text.size() <= maximum) {
    return printable(text);
  }
  const auto is_within_a_character = [](char c) {
    return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U;
  };
  while (maximum != 0 && is_within_a_character(text[maximum])) {
    --maximum;
  }
  return printable(text.substr(0, maximum)) + " […]";
}

Json with_clipped_strings(Json json) {
  constexpr std::size_t longest_string = 8 * kib;
  if (json.is_string()) {
    return clipped(json.get_ref<const std::string&>(), longest_string);
  }
  if (json.is_structured()) {
    for (Json& each : json) {
      each = with_clipped_strings(std::move(each));
    }
  }
  return json;
}

bool Budget::take(const Json& json) {
  // For an object, allow room for its key and for counts of omitted items that are added later.
  const std::uint64_t cost = embeddable(json).size() + (json.is_object() ? 160 : 1);
  for (const Budget* each = this; each != nullptr; each = each->whole_) {
    if (cost > each->left_) {
      return false;
    }
  }
  for (Budget* each = this; each != nullptr; each = each->whole_) {
    each->left_ -= cost;
  }
  return true;
}

Budget Budget::part(std::uint64_t bytes) {
  Budget part(std::min(bytes, left_));
  part.whole_ = this;
  return part;
}

Budget Budget::share(std::size_t place, std::size_t count) {
  constexpr std::uint64_t min_share = 32 * kib;
  return part(std::max(left_ / std::min(count - place, 2 + 4 * place), min_share));
}

Json Budget::take_lines(const std::vector<std::string>& lines) {
  Json taken = Json::array();
  for (const std::string& line : lines) {
    Json text = with_clipped_strings(line);
    if (!take(text)) {
      taken.push_back(fmt::format("and {} more, which --all lists in the terminal",
                                  lines.size() - taken.size()));
      break;
    }
    taken.push_back(std::move(text));
  }
  return taken;
}

}  // namespace ptxstep::html
