#include "investigate/step/source/statements.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/text.hpp"

namespace ptxstep {
namespace {

bool is_part_of_word(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

bool starts_as_number(std::string_view text) {
  const std::size_t first = text.starts_with('.') ? 1 : 0;
  return first < text.size() && text[first] >= '0' && text[first] <= '9';
}

std::size_t length_of_number(std::string_view text) {
  const std::string_view exponents = text.starts_with("0x") ? "pP" : "eE";
  std::size_t end = 1;
  while (
      end < text.size() &&
      (is_part_of_word(text[end]) || text[end] == '.' || text[end] == '\'' ||
       ((text[end] == '+' || text[end] == '-') && contains(exponents, text.substr(end - 1, 1))))) {
    ++end;
  }
  return end;
}

std::size_t length_through(std::string_view text, std::string_view closer, std::size_t from) {
  const std::size_t found = text.find(closer, from);
  return found == std::string_view::npos ? text.size() : found + closer.size();
}

std::size_t length_of_quotation(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != text[0] && text[end] != '\n') {
    end += text[end] == '\\' ? 2 : 1;
  }
  return std::min(end + 1, text.size());
}

std::size_t length_of_token(std::string_view text, bool is_python) {
  if (starts_as_number(text)) {
    return length_of_number(text);
  }
  if (is_python && is_among(text.substr(0, 3), {R"(""")", "'''"})) {
    return length_through(text, text.substr(0, 3), 3);
  }
  if (!is_python && text.starts_with("R\"") && contains(text, "(")) {
    return length_through(text, ")" + std::string(text.substr(2, text.find('(') - 2)) + '"', 2);
  }
  if (text[0] == '"' || text[0] == '\'') {
    return length_of_quotation(text);
  }
  if (is_part_of_word(text[0])) {
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_part_of_word) - text.begin());
  }
  if (is_among(text.substr(0, 3), {"<<=", ">>=", "//="})) {
    return 3;
  }
  const std::string_view two = text.substr(0, 2);
  return is_among(two, {"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "==", "!=", "<=",
                        ">=", "<<", ">>", "&&", "||", "++", "--", "->", "::", "//", "**"})
             ? 2
             : 1;
}

/// Returns the length of a leading comment, space or line continuation, or else zero.
std::size_t length_of_blank(std::string_view text, bool is_python) {
  if (text.starts_with(is_python ? "#" : "//")) {
    return std::min(text.find('\n'), text.size());
  }
  if (!is_python && text.starts_with("/*")) {
    return length_through(text, "*/", 2);
  }
  if (text.starts_with("\\\n") || text.starts_with("\\\r\n")) {
    return text.find('\n') + 1;
  }
  return std::isspace(static_cast<unsigned char>(text[0])) != 0 ? 1 : 0;
}

class StatementSplitter {
 public:
  StatementSplitter(Statements& all, const SourceFile& source, std::size_t file)
      : all_(all), open_{.file = file, .is_python = source.name.ends_with(".py")} {}

  void split(std::string_view text) {
    std::uint32_t line = 1;
    std::size_t line_start = 0;
    bool follows_space = false;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t blank = length_of_blank(text.substr(at), open_.is_python);
      const std::string_view piece =
          text.substr(at, blank != 0 ? blank : length_of_token(text.substr(at), open_.is_python));
      if (piece == "\n") {
        end_line();
        line_start = at + 1;
      } else if (blank == 0 && open_.is_python) {
        add_python({std::string(piece), line, follows_space}, at - line_start);
      } else if (blank == 0) {
        add_cuda({std::string(piece), line, follows_space});
      }
      follows_space = blank != 0;
      line += static_cast<std::uint32_t>(std::ranges::count(piece, '\n'));
      at += piece.size();
    }
    close();
  }

 private:
  bool is_in_directive() const { return !open_.tokens.empty() && open_.is_directive(); }

  void end_line() {
    if (is_in_directive() || (open_.is_python && brackets_ <= 0)) {
      close();
    }
  }

  void close() {
    const bool is_docstring = open_.is_python && open_.tokens.size() == 1 &&
                              is_among(open_.tokens[0].text.substr(0, 1), {"\"", "'"});
    if (!open_.tokens.empty() && !is_docstring) {
      all_.push_back(open_);
    }
    open_.tokens.clear();
  }

  void add_python(SourceToken token, std::size_t column) {
    if (open_.tokens.empty()) {
      std::erase_if(indents_, [&](std::size_t indent) { return indent >= column; });
      open_.depth = static_cast<std::uint32_t>(indents_.size());
      indents_.push_back(column);
    }
    brackets_ += nesting_of(token);
    open_.tokens.push_back(std::move(token));
  }

  void add_cuda(const SourceToken& token) {
    const std::string_view last =
        open_.tokens.empty() ? "" : std::string_view(open_.tokens.back().text);
    // Within brackets, only a lambda's braces hold statements.
    const bool opens_block =
        token.text == "{" && (brackets_ <= 0 ? last != "=" : is_among(last, {")", "]"}));
    const bool is_brace = opens_block || (token.text == "}" && brackets_ <= 0);
    if (!is_in_directive() && (is_brace || token.text == "#")) {
      close();
    }
    open_.tokens.push_back(token);
    if (is_in_directive()) {
      return;
    }
    if (is_brace) {
      close_with_brace(opens_block);
      return;
    }
    brackets_ += nesting_of(token);
    const bool ends_head = open_.is_control() && is_among(token.text, {")", "else", "do"});
    if (brackets_ <= 0 && (token.text == ";" || ends_head)) {
      close();
    }
  }

  void close_with_brace(bool opens) {
    if (!opens && !outer_brackets_.empty()) {
      brackets_ = outer_brackets_.back();
      outer_brackets_.pop_back();
    }
    open_.depth = static_cast<std::uint32_t>(outer_brackets_.size());
    close();
    if (opens) {
      outer_brackets_.push_back(std::exchange(brackets_, 0));
      ++open_.depth;
    }
  }

  Statements& all_;
  Statement open_;
  int brackets_ = 0;
  std::vector<int> outer_brackets_;  // The count of open brackets at the start of each block.
  std::vector<std::size_t> indents_;
};

}  // namespace

bool SourceToken::is_number() const { return starts_as_number(text); }
bool SourceToken::is_name() const { return is_part_of_word(text[0]) && !is_number(); }

int nesting_of(const SourceToken& token) {
  if (is_among(token.text, {"(", "[", "{"})) {
    return 1;
  }
  return is_among(token.text, {")", "]", "}"}) ? -1 : 0;
}

bool Statement::is_control() const {
  return is_among(tokens[0].text,
                  {"if", "elif", "else", "for", "while", "do", "switch", "break", "continue"}) ||
         (tokens[0].text == "return" && tokens.size() == (is_python ? 1U : 2U) &&
          (is_python || tokens[1].text == ";"));
}

bool Statement::synchronises() const {
  return std::ranges::any_of(tokens, [](const SourceToken& token) {
    const std::string& text = token.text;
    return text.starts_with("__sync") || is_among(text, {"sync", "volatile"}) ||
           contains(text, "fence") || contains(text, "barrier") || contains(text, "atomic");
  });
}

std::string Statement::key() const {
  std::string text = std::to_string(file) + std::string(is_python ? depth : 0, '\t');
  for (const SourceToken& token : tokens) {
    text += ' ';
    text += token.text;
  }
  return text;
}

std::set<std::string> Statement::names() const {
  std::set<std::string> found;
  for (const SourceToken& token : tokens) {
    if (token.is_name()) {
      found.insert(token.text);
    }
  }
  return found;
}

std::size_t Statement::assignment() const {
  int brackets = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string& text = tokens[i].text;
    brackets += nesting_of(tokens[i]);
    if (brackets == 0 && text.ends_with('=') && !is_among(text, {"==", "!=", "<=", ">="})) {
      return i;
    }
  }
  return tokens.size();
}

std::set<std::string> Statement::written_names() const {
  if (is_directive()) {
    return tokens.size() > 2 && tokens[1].text == "define" ? std::set{tokens[2].text}
                                                           : std::set<std::string>{};
  }
  const std::size_t end = assignment();
  // A call may write through any of its arguments.
  if (end == tokens.size()) {
    return names();
  }
  std::set<std::string> found;
  int brackets = 0;
  for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
    brackets += nesting_of(tokens[i]);
    const bool is_target =
        i < end ? !tokens[i + 1].is_name() : !is_python && tokens[i + 1].text == "=";
    if (brackets == 0 && is_target && tokens[i].is_name()) {
      found.insert(tokens[i].text);
    }
  }
  return found;
}

Statements split_statements(std::span<const SourceFile> files) {
  Statements all;
  for (std::size_t file = 0; file < files.size(); ++file) {
    StatementSplitter(all, files[file], file).split(files[file].text);
  }
  return all;
}

}  // namespace ptxstep
