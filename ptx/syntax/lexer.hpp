#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ptxstep::ptx {

enum class TokenKind : std::uint8_t { End, Name, Directive, Number, String, Punctuation };

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text;  ///< A directive keeps its dot, and a string its quotes.
  std::uint32_t line = 0;
};

/// Splits PTX into tokens, with one token of lookahead. Errors are InputErrors with file and line.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view file_name, std::uint32_t first_line = 1);

  const Token& peek() const { return token_; }
  bool at(TokenKind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }

  Token next();
  bool accept(std::string_view text);
  Token expect(std::string_view text);
  /// `what` describes the token for the error, such as "a name".
  std::string_view expect(TokenKind kind, std::string_view what);

  /// The text from the start of `first` to the end of the last token taken.
  std::string_view text_since(const Token& first) const { return {first.text.begin(), taken_end_}; }

  [[noreturn]] void fail(std::string_view cause) const { fail_at(token_.line, cause); }
  [[noreturn]] void fail_at(std::uint32_t line, std::string_view cause) const;
  [[noreturn]] void fail_expected(std::string_view what) const;
  /// Bounds the recursion that untrusted text can cause.
  void check_depth(int depth) const;

 private:
  char char_at(std::size_t position) const {
    return position < text_.size() ? text_[position] : '\0';
  }
  void scan();
  void skip_blanks();
  bool skip_comment();
  void scan_word();
  void scan_directive();
  void scan_number();
  void scan_string();
  void scan_punctuation();

  std::string_view text_;
  std::string_view file_name_;
  std::size_t position_ = 0;
  std::uint32_t line_;
  Token token_;
  std::string_view::const_iterator taken_end_{};
};

/// The text of a string token, without its quotes and escapes.
std::string unquote(std::string_view token);

}  // namespace ptxstep::ptx
