#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxstep {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
/// Removes every occurrence of `part`.
std::string without(std::string text, std::string_view part);
/// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
/// Joins the first `maximum` pieces, and then says how many more there are.
std::string join_at_most(std::vector<std::string> pieces, std::string_view separator,
                         std::size_t maximum);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

template <typename Enum>
  requires std::is_enum_v<Enum>
bool is_among(Enum value, std::initializer_list<Enum> values) {
  return std::ranges::find(values, value) != values.end();
}

/// Parses the whole text as a decimal number, or as a hexadecimal one after "0x".
std::optional<std::uint64_t> parse_unsigned(std::string_view text);

/// Counts insertions, deletions, replacements and swaps of neighbours, ignoring letter case.
std::size_t edit_distance(std::string_view a, std::string_view b);
/// "; did you mean 'x'?" for the nearest candidate, or nothing when none is near.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

/// "1 launch", "2 launches". The plural defaults to the singular with an "s".
std::string counted(std::uint64_t count, std::string_view singular, std::string_view plural = {});
/// "400 B", "19.7 KiB".
std::string format_size(std::uint64_t bytes);
/// Parses "500M", "2.5 GiB", or plain bytes. The units are powers of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);

/// Escapes control characters other than newline and tab, and bytes that are not UTF-8, so that
/// text from a snapshot cannot drive a terminal.
std::string printable(std::string_view text);

/// The start of a piece of input, short and printable, to quote in a message.
std::string excerpt(std::string_view text);

/// Rows as aligned columns, each line after `indent`.
std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent = "  ");

}  // namespace ptxstep
