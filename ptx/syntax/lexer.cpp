#include "ptx/syntax/lexer.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_octal_digit(char c) { return c >= '0' && c <= '7'; }

constexpr bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || is_digit(c) || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view file_name, std::uint32_t first_line)
    : text_(text), file_name_(file_name), line_(first_line) {
  scan();
}

Token Lexer::next() {
  const Token taken = token_;
  taken_end_ = taken.text.end();
  scan();
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) {
    return false;
  }
  next();
  return true;
}

Token Lexer::expect(std::string_view text) {
  if (!at(text)) {
    fail_expected(fmt::format("'{}'", text));
  }
  return next();
}

std::string_view Lexer::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) {
    fail_expected(what);
  }
  return next().text;
}

void Lexer::fail_at(std::uint32_t line, std::string_view cause) const {
  throw InputError("{}:{}: {}", file_name_, line, printable(cause));
}

void Lexer::fail_expected(std::string_view what) const {
  if (at(TokenKind::End)) {
    fail(fmt::format("expected {}, but the text ends", what));
  }
  fail(fmt::format("expected {}, found '{}'", what, token_.text.substr(0, 60)));
}

void Lexer::check_depth(int depth) const {
  constexpr int deepest = 100;
  if (depth > deepest) {
    fail(fmt::format("nested more than {} deep", deepest));
  }
}

void Lexer::scan() {
  skip_blanks();
  const std::size_t start = position_;
  const char first = char_at(start);
  const bool word_follows = is_word_character(char_at(start + 1));
  token_.line = line_;
  if (start == text_.size()) {
    token_.kind = TokenKind::End;
  } else if (is_digit(first)) {
    scan_number();
  } else if (is_word_character(first) || (first == '%' && word_follows)) {
    token_.kind = TokenKind::Name;
    scan_word();
  } else if (first == '.' && word_follows) {
    scan_directive();
  } else if (first == '"') {
    scan_string();
  } else {
    scan_punctuation();
  }
  token_.text = text_.substr(start, position_ - start);
}

void Lexer::skip_blanks() {
  for (;;) {
    const char c = char_at(position_);
    if (c == ' ' || (c >= '\t' && c <= '\r')) {
      line_ += c == '\n' ? 1 : 0;
      ++position_;
    } else if ((c != '/' && c != '#' && c != '@') || !skip_comment()) {
      return;
    }
  }
}

/// The preprocessor's line markers and old-style DWARF lines count as comments.
bool Lexer::skip_comment() {
  const std::string_view rest = text_.substr(position_);
  if (rest.starts_with("//") || rest.starts_with("#line") || rest.starts_with("@@DWARF") ||
      (rest.starts_with("# ") && is_digit(char_at(position_ + 2)))) {
    position_ += std::min(rest.find('\n'), rest.size());
    return true;
  }
  if (!rest.starts_with("/*")) {
    return false;
  }
  const std::size_t end = rest.find("*/", 2);
  if (end == std::string_view::npos) {
    fail_at(line_, "this comment never ends");
  }
  line_ += static_cast<std::uint32_t>(std::ranges::count(rest.substr(0, end), '\n'));
  position_ += end + 2;
  return true;
}

void Lexer::scan_word() {
  ++position_;
  while (is_word_character(char_at(position_))) {
    ++position_;
  }
}

void Lexer::scan_directive() {
  token_.kind = TokenKind::Directive;
  scan_word();
  while (char_at(position_) == ':' && char_at(position_ + 1) == ':') {
    ++position_;
    scan_word();
  }
}

void Lexer::scan_number() {
  token_.kind = TokenKind::Number;
  const char second = char_at(position_ + 1);
  const bool is_decimal = char_at(position_) != '0' || is_digit(second) || second == '.' ||
                          second == 'e' || second == 'E';
  scan_word();
  if (!is_decimal) {
    return;
  }
  if (char_at(position_) == '.') {
    scan_word();
  }
  const char last = text_[position_ - 1];
  if ((last == 'e' || last == 'E') && (char_at(position_) == '+' || char_at(position_) == '-')) {
    scan_word();
  }
}

void Lexer::scan_string() {
  token_.kind = TokenKind::String;
  for (++position_; char_at(position_) != '"'; position_ += text_[position_] == '\\' ? 2 : 1) {
    if (position_ >= text_.size() || text_[position_] == '\n') {
      fail("this string never ends");
    }
  }
  ++position_;
}

void Lexer::scan_punctuation() {
  static constexpr std::array<std::string_view, 8> pairs{
      "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
  constexpr std::string_view singles = ",;[]+{}-@!:()<>=|&^~*/%?";
  token_.kind = TokenKind::Punctuation;
  const char first = text_[position_];
  if (singles.find(first) == std::string_view::npos) {
    fail(fmt::format("unexpected character '{}'", first));
  }
  const bool is_pair = first != ',' && first != ';' &&
                       std::ranges::find(pairs, text_.substr(position_, 2)) != pairs.end();
  position_ += is_pair ? 2 : 1;
}

std::string unquote(std::string_view token) {
  std::string_view rest = token.substr(1, token.size() - 2);
  std::string text;
  while (!rest.empty()) {
    std::size_t length = 1;
    if (rest.size() >= 4 && rest[0] == '\\' &&
        std::ranges::all_of(rest.substr(1, 3), is_octal_digit)) {
      text += static_cast<char>((rest[1] - '0') * 64 + (rest[2] - '0') * 8 + (rest[3] - '0'));
      length = 4;
    } else if (rest.starts_with("\\\\") || rest.starts_with("\\\"")) {
      text += rest[1];
      length = 2;
    } else {
      text += rest[0];
    }
    rest.remove_prefix(length);
  }
  return text;
}

}  // namespace ptxstep::ptx
