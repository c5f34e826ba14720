#include "base/escape.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

struct Utf8Character {
  std::uint32_t code = 0;
  std::size_t length = 0;
};

/// Decodes the first character of `text`, unless it is truncated, overlong or otherwise invalid.
std::optional<Utf8Character> first_utf8_character(std::string_view text) {
  constexpr std::size_t max_length = 4;
  const std::string_view start = text.substr(0, max_length);
  const char* next = start.data();
  if (utf8::find_invalid(start.begin(), start.end()) == start.begin()) {
    return std::nullopt;
  }
  const std::uint32_t code = utf8::unchecked::next(next);
  return Utf8Character{code, static_cast<std::size_t>(next - start.data())};
}

bool is_terminal_control(std::uint32_t code) {
  return (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0);
}

/// The marks that reorder text for right-to-left scripts, and Unicode's own line separators.
bool is_layout_control(std::uint32_t code) {
  return code == 0x061C || code == 0x200E || code == 0x200F || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

/// Moves the ordinary ASCII at the start of `text` to `out`. Returns whether any text is left.
bool copy_plain_ascii(std::string_view& text, std::string& out) {
  const auto* const end =
      std::ranges::find_if(text, [](char c) { return (c < ' ' && c != '\n') || c > '~'; });
  out.append(text.begin(), end);
  text = {end, text.end()};
  return !text.empty();
}

std::string replace_line_breaks(std::string_view text, std::string_view replacement) {
  const auto lines = split(text, '\n');
  return join({lines.begin(), lines.end()}, replacement);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (copy_plain_ascii(text, safe)) {
    const auto character = first_utf8_character(text);
    const std::string_view bytes = text.substr(0, character ? character->length : 1);
    if (text.starts_with("\r\n")) {
      // Drop the carriage return of a Windows line ending.
    } else if (!character || is_terminal_control(character->code)) {
      for (const char byte : bytes) {
        safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      }
    } else if (is_layout_control(character->code)) {
      safe += fmt::format("\\u{:04x}", character->code);
    } else {
      safe += bytes;
    }
    text.remove_prefix(bytes.size());
  }
  return safe;
}

std::string escape_line_breaks(std::string_view text) { return replace_line_breaks(text, "\\x0a"); }

std::string printable_message(std::string_view text) {
  return replace_line_breaks(printable(text), "\n  ");
}

std::string quote_lines(std::string_view text) {
  if (text.empty()) {
    return {};
  }
  text.remove_suffix(text.ends_with('\n') ? 1 : 0);
  return "  | " + replace_line_breaks(text, "\n  | ") + "\n";
}

std::string escape_controls_in_json(std::string_view json) {
  std::string safe;
  safe.reserve(json.size());
  while (copy_plain_ascii(json, safe)) {
    const Utf8Character character = first_utf8_character(json).value_or(Utf8Character{0xFFFD, 1});
    if (is_terminal_control(character.code) || is_layout_control(character.code)) {
      safe += fmt::format("\\u{:04x}", character.code);
    } else {
      safe += json.substr(0, character.length);
    }
    json.remove_prefix(character.length);
  }
  return safe;
}

}  // namespace ptxstep
