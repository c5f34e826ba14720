#include "replay/diff/printf_calls.hpp"

#include <algorithm>
#include <functional>
#include <span>

#include "base/text.hpp"
#include "harness/launch/module_facts.hpp"

namespace ptxstep {
namespace {

/// How much of the start of `text` a conversion could have printed.
std::size_t longest_conversion(char conversion, std::string_view text) {
  constexpr std::size_t longest_field = 4096;
  text = text.substr(0, longest_field);
  if (conversion == 's') {
    return std::min(text.find('\n'), text.size());
  }
  if (conversion == 'c') {
    return std::min<std::size_t>(1, text.size());
  }
  std::string_view digits = "0123456789.+-einfaEINFA";
  if (contains("diuo", {&conversion, 1})) {
    digits = "0123456789";
  } else if (contains("xXpaA", {&conversion, 1})) {
    digits = "0123456789abcdefABCDEFxXpP.+-(nil)";
  }
  const std::size_t start = text.find_first_not_of(" +-");
  const std::size_t end = std::min(text.find_first_not_of(digits, start), text.size());
  return end > start ? end : 0;
}

}  // namespace

void PrintfFormats::add_those_of(const Launch& launch) {
  const auto facts = ModuleFacts::of(launch.code);
  for (const ptx::VariableInfo& variable : facts->info().variables) {
    if (contains(variable.name, "$str") || contains(variable.name, "printfFormat")) {
      const std::string_view text = text_of(variable.initial);
      add(text.substr(0, text.find('\0')));
    }
  }
}

void PrintfFormats::add(std::string_view format) {
  Format parts(1);
  for (std::size_t at = 0; at < format.size(); ++at) {
    const std::size_t letter = format[at] == '%'
                                   ? format.find_first_not_of("0123456789.*+-# hlLzjt", at + 1)
                                   : std::string_view::npos;
    if (letter == std::string_view::npos || format[letter] == '%') {
      parts.back().literal += format[at];
    } else {
      parts.push_back({format[letter], ""});
    }
    at = letter == std::string_view::npos ? at : letter;
  }
  const auto literal_length = [](const Format& each) {
    std::size_t length = 0;
    for (const Part& part : each) {
      length += part.literal.size();
    }
    return length;
  };
  if (!format.empty()) {
    formats_.insert(
        std::ranges::upper_bound(formats_, literal_length(parts), std::greater{}, literal_length),
        parts);
  }
}

bool PrintfFormats::all_end_lines() const {
  return std::ranges::all_of(
      formats_, [](const Format& format) { return format.back().literal.ends_with('\n'); });
}

bool PrintfFormats::any_spans_lines() const {
  const auto has_break = [](const Part& part) { return contains(part.literal, "\n"); };
  const bool string_may_break = std::ranges::any_of(
      formats_, [&](const Format& format) { return format.size() == 1 && has_break(format[0]); });
  // Only a line break between two conversions can separate the values of one call.
  return std::ranges::any_of(formats_, [&](const Format& format) {
    return format.size() > 2 &&
           (std::any_of(format.begin() + 1, format.end() - 1, has_break) ||
            (string_may_break && std::ranges::count(format, 's', &Part::conversion) != 0));
  });
}

std::optional<std::size_t> PrintfFormats::match_literal(std::string_view text,
                                                        std::string_view after) const {
  for (const Format& format : formats_) {
    const std::string& literal = format[0].literal;
    if (format.size() == 1 && text.starts_with(literal) &&
        text.substr(literal.size()).starts_with(after)) {
      return literal.size();
    }
  }
  return std::nullopt;
}

std::size_t PrintfFormats::match_any(std::string_view text) const {
  for (const Format& format : formats_) {
    std::size_t length = match(format, text);
    if (length == 0) {
      continue;
    }
    // A literal with no final newline may be the `%s` argument that begins a longer call.
    const bool may_be_argument = format.size() == 1 && !format[0].literal.ends_with('\n');
    for (const Format& other : may_be_argument ? std::span(formats_) : std::span<const Format>()) {
      if (other.size() > 1 && other[0].literal.empty() && other[1].conversion == 's' &&
          match_literal(text, other[1].literal)) {
        length = std::max(length, match(other, text));
      }
    }
    return length;
  }
  return 0;
}

std::size_t PrintfFormats::match(const Format& format, std::string_view text) const {
  std::size_t length = 0;
  for (const Part& part : format) {
    const std::string_view rest = text.substr(length);
    std::size_t field = part.conversion == 0 ? 0 : longest_conversion(part.conversion, rest);
    const bool is_number = part.conversion != 0 && part.conversion != 's';
    if (is_number && field == 0) {
      return 0;
    }
    if (const auto known =
            part.conversion == 's' ? match_literal(rest, part.literal) : std::nullopt) {
      field = *known;
    } else if (part.conversion == 's' && !part.literal.empty()) {
      field = rest.substr(0, field + part.literal.size()).find(part.literal);
    } else if (part.conversion == 's' && &part != &format.back()) {
      // Nothing marks the end of this `%s` and no known literal matches, so assume it is empty.
      field = 0;
    } else if (is_number && !rest.substr(field).starts_with(part.literal)) {
      // The literal may begin like a digit, or follow padding.
      const std::size_t padded = std::min(rest.find_first_not_of(' ', field), rest.size());
      field = rest.substr(0, padded + part.literal.size()).rfind(part.literal);
    }
    if (field == std::string_view::npos || !rest.substr(field).starts_with(part.literal)) {
      return 0;
    }
    length += field + part.literal.size();
  }
  return length;
}

std::vector<std::string_view> PrintfFormats::split_calls(std::string_view printed) const {
  const bool needs_formats = !all_end_lines() || any_spans_lines();
  std::vector<std::string_view> calls;
  while (!printed.empty()) {
    std::size_t length = needs_formats ? match_any(printed) : 0;
    if (length == 0) {
      length = std::min(printed.find('\n'), printed.size() - 1) + 1;
    }
    calls.push_back(printed.substr(0, length));
    printed.remove_prefix(length);
  }
  return calls;
}

}  // namespace ptxstep
