#include "investigate/shrink/redact_ptx.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/launch/reachable_symbols.hpp"
#include "ptx/syntax/lexer.hpp"

namespace ptxstep::shrink {
namespace {

using PtxTokens = std::vector<ptx::Token>;

/// The tokens of the next directive, declaration or definition.
PtxTokens take_ptx_statement(ptx::Lexer& lexer) {
  PtxTokens tokens{lexer.next()};
  if (is_among(tokens[0].text, {".version", ".target", ".address_size", ".file"})) {
    while (!lexer.at(ptx::TokenKind::End) && !lexer.at(ptx::TokenKind::Directive)) {
      tokens.push_back(lexer.next());
    }
    return tokens;
  }
  bool has_body = false;
  bool is_in_pragma = false;
  for (int depth = 0; !lexer.at(ptx::TokenKind::End); tokens.push_back(lexer.next())) {
    const std::string_view last = tokens.back().text;
    has_body = has_body || is_among(last, {".entry", ".func", ".section"});
    depth += (last == "{" ? 1 : 0) - (last == "}" ? 1 : 0);
    // A pragma between a function's head and its body has a semicolon of its own.
    if (depth == 0 && ((last == "}" && has_body) || (last == ";" && !is_in_pragma))) {
      break;
    }
    is_in_pragma = (is_in_pragma && last != ";") || (has_body && last == ".pragma");
  }
  return tokens;
}

/// Returns the names that a statement declares: those outside all brackets and initialisers.
std::vector<std::string_view> names_declared_by(const PtxTokens& statement) {
  std::vector<std::string_view> names;
  int depth = 0;
  bool is_initializer = false;
  for (const ptx::Token& token : statement) {
    depth +=
        (is_among(token.text, {"(", "{"}) ? 1 : 0) - (is_among(token.text, {")", "}"}) ? 1 : 0);
    is_initializer = depth == 0 && token.text == "," ? false : is_initializer || token.text == "=";
    if (depth == 0 && !is_initializer && token.kind == ptx::TokenKind::Name) {
      names.push_back(token.text);
    }
  }
  return names;
}

std::optional<std::string_view> source_path_in(const ptx::Variable& variable) {
  std::string_view text = text_of(variable.initial);
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const bool is_path = contains(text, "/") &&
                       text.find_first_of(std::string_view("\0\n%", 3)) == std::string_view::npos &&
                       has_source_extension(text);
  return is_path && width_of(variable.type) == 1 ? std::optional(text) : std::nullopt;
}

class PtxRedactor {
 public:
  PtxRedactor(const ptx::Module& module, const std::vector<std::string_view>& roots,
              ShortNames& files)
      : module_(module), files_(files), kept_(reachable_symbols(module, roots)) {}

  RedactedPtx run() {
    ptx::Lexer lexer(*module_.text, module_.file_name);
    while (!lexer.at(ptx::TokenKind::End)) {
      const PtxTokens statement = take_ptx_statement(lexer);
      if (statement[0].text == ".section") {
        write_section(statement);
      } else {
        write_if_needed(statement);
      }
    }
    result_.text += '\n';
    return std::move(result_);
  }

 private:
  /// Writes `text` in place of a token, on the same line and after the blanks that preceded it.
  void write(const ptx::Token& token, std::string_view text) {
    const std::string_view before(std::string_view(*module_.text).begin(), token.text.begin());
    const std::size_t blanks = before.find_last_not_of(" \t") + 1;
    result_.text.append(token.line - line_, '\n');
    result_.text += before.substr(blanks);
    // A removed comment may have been the only separator between two tokens.
    if (blanks == before.size() && before.ends_with("*/")) {
      result_.text += ' ';
    }
    result_.text += text;
    line_ = token.line;
  }

  void write_if_needed(const PtxTokens& statement) {
    const auto names = names_declared_by(statement);
    const auto is_kept = [&](std::string_view name) { return kept_.contains(name); };
    const bool is_needed = statement[0].text == ".alias"
                               ? is_kept(names.at(0))
                               : statement[0].text == ".target" || names.empty() ||
                                     std::ranges::any_of(names, is_kept);
    if (!is_needed) {
      return;
    }
    const ptx::Variable* variable = names.size() == 1 ? module_.find_variable(names[0]) : nullptr;
    const auto path = variable != nullptr ? source_path_in(*variable) : std::nullopt;
    for (std::size_t i = 0; i < statement.size(); ++i) {
      const ptx::Token& token = statement[i];
      if (path && token.text == "=") {
        write(token, short_initializer(*variable, *path));
        return;
      }
      if (token.kind == ptx::TokenKind::String && i >= 2 && statement[i - 2].text == ".file") {
        write(token, fmt::format("\"{}\"", files_.of(ptx::unquote(token.text))));
      } else if (token.kind != ptx::TokenKind::String || statement[0].text != ".file") {
        write(token, token.text);
      }
      if (i != 0 && statement[i - 1].text == "function_name") {
        inlined_names_.insert(token.text);
      }
    }
  }

  std::string short_initializer(const ptx::Variable& variable, std::string_view path) {
    Bytes& bytes = result_.strings[std::string(variable.name)] =
        to_bytes(bytes_of(files_.of(path)));
    bytes.resize(variable.size);
    std::vector<std::string> numbers;
    for (const std::byte byte : bytes) {
      numbers.push_back(std::to_string(std::to_integer<int>(byte)));
    }
    return fmt::format("= {{{}}};", join(numbers, ", "));
  }

  /// Keeps only the names of inlined functions in a section, since `.loc` directives refer to them.
  void write_section(const PtxTokens& section) {
    bool is_wanted = true;
    for (std::size_t i = 0; i < section.size(); ++i) {
      if (i + 1 == section.size() || section[i + 1].text == ":") {
        is_wanted = i + 1 == section.size() || inlined_names_.contains(section[i].text);
      }
      if (is_wanted) {
        write(section[i], section[i].text);
      }
      is_wanted = is_wanted && section[i].text != "{";
    }
  }

  const ptx::Module& module_;
  ShortNames& files_;
  std::set<std::string_view> kept_;
  std::set<std::string_view> inlined_names_;
  RedactedPtx result_;
  std::uint32_t line_ = 1;
};

}  // namespace

RedactedPtx redact_ptx(const ptx::Module& module, const std::vector<std::string_view>& roots,
                       ShortNames& files) {
  return PtxRedactor(module, roots, files).run();
}

}  // namespace ptxstep::shrink
