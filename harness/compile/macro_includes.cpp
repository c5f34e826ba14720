#include "harness/compile/macro_includes.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "harness/compile/source_text.hpp"

namespace ptxstep {
namespace {

// A question's name is "/__ptxstep_KIND/FILE/LINE/" and then the expansion as a string literal.
constexpr std::string_view question_prefix = "/__ptxstep_";
constexpr std::string_view identifier_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/// A preprocessing directive, with the lines that continue it.
struct Directive {
  std::size_t begin = 0;
  std::size_t end = 0;  ///< The position of the newline that ends it.
  std::size_t line = 0;
  std::size_t next_line = 0;
  std::string_view name;
  std::string_view operands;
};

/// Comments and line continuations become spaces.
std::string blank_for_directives(const std::string& text) {
  std::string code = blank_comments(text);
  for (std::size_t at = code.find('\\'); at != std::string::npos; at = code.find('\\', at + 1)) {
    const std::size_t next = code.find_first_not_of('\r', at + 1);
    if (next != std::string::npos && code[next] == '\n') {
      code.replace(at, next + 1 - at, next + 1 - at, ' ');
    }
  }
  return code;
}

std::string_view leading_identifier(std::string_view text) {
  return text.substr(0, text.find_first_not_of(identifier_characters));
}

/// `code` is blank_for_directives(text), and the returned views point into it.
std::vector<Directive> find_directives(std::string_view text, std::string_view code) {
  std::vector<Directive> directives;
  for (std::size_t begin = 0, line = 1; begin < code.size();) {
    const std::size_t end = std::min(code.find('\n', begin), code.size());
    const std::size_t next_line =
        line + 1 +
        static_cast<std::size_t>(std::ranges::count(text.substr(begin, end - begin), '\n'));
    std::string_view rest = trim(code.substr(begin, end - begin));
    if (rest.starts_with('#') || rest.starts_with("%:")) {
      rest = trim(rest.substr(rest.starts_with('#') ? 1 : 2));
      const std::string_view name = leading_identifier(rest);
      directives.push_back({begin, end, line, next_line, name, trim(rest.substr(name.size()))});
    }
    begin = end + 1;
    line = next_line;
  }
  return directives;
}

class QuestionWriter {
 public:
  QuestionWriter(const std::string& text, std::size_t file, const std::set<std::string>& aliases)
      : text_(text), code_(blank_for_directives(text)), file_(file), aliases_(aliases) {
    for (const IncludeMention& mention : find_includes(text)) {
      spelt_out_.insert(mention.position);
    }
  }

  std::string write() {
    for (const Directive& directive : find_directives(text_, code_)) {
      read(directive);
    }
    std::string written;
    std::size_t copied = 0;
    for (const auto& [position, inserted] : insertions_) {
      written.append(text_, copied, position - copied).append(inserted);
      copied = position;
    }
    return written.append(text_, copied);
  }

 private:
  std::size_t position_of(std::string_view part) const {
    return static_cast<std::size_t>(part.data() - code_.data());
  }
  bool needs_question(std::string_view operand) const {
    return !operand.empty() && !spelt_out_.contains(position_of(operand));
  }

  void read(const Directive& directive) {
    if (directive.name.starts_with("if")) {
      conditionals_.push_back(directive);
    }
    if (is_among(directive.name, {"include", "import"}) && needs_question(directive.operands)) {
      const std::size_t begin = position_of(directive.operands);
      insertions_[begin] +=
          fmt::format(" __PTXSTEP_ASK(__ptxstep_include,{},{},", file_, directive.line);
      insertions_[begin + directive.operands.size()] += ")";
    } else if (is_among(directive.name, {"if", "define"})) {
      ask_about_tests(directive, directive);
    } else if (directive.name == "elif" && !conditionals_.empty()) {
      ask_about_tests(directive, conditionals_.back());
    }
    // Added lines count even in a group that is skipped, where `#line` has no effect.
    if (has_added_lines_ && (directive.name.starts_with("el") || directive.name == "endif")) {
      insertions_[directive.end] += fmt::format("\n#line {}", directive.next_line);
    }
    if (directive.name == "endif" && !conditionals_.empty()) {
      conditionals_.pop_back();
    }
  }

  /// A missing file is no error in `__has_include`, so the question is asked by an `#include` that
  /// is inserted before `anchor`.
  void ask_about_tests(const Directive& directive, const Directive& anchor) {
    std::string_view rest = directive.operands;
    if (directive.name == "define") {
      rest.remove_prefix(leading_identifier(rest).size());
    }
    while (!rest.empty()) {
      const std::string_view word = leading_identifier(rest);
      rest.remove_prefix(std::max<std::size_t>(word.size(), 1));
      const std::string_view call = trim(rest);
      const bool is_test = call.starts_with('(') && aliases_.contains(std::string(word));
      const std::size_t close = is_test ? closing_parenthesis(call, 0) : std::string_view::npos;
      if (close == std::string_view::npos || !needs_question(trim(call.substr(1, close - 1)))) {
        continue;
      }
      const std::string arguments =
          fmt::format("{},{},{}", file_, directive.line, trim(call.substr(1, close - 1)));
      insertions_[anchor.begin] += fmt::format(
          "#include __PTXSTEP_ASK(__ptxstep_test,{})\n#line {}\n", arguments, anchor.line);
      insertions_[position_of(word)] +=
          fmt::format("(__has_include(__PTXSTEP_ASK(__ptxstep_found,{})) || ", arguments);
      insertions_[position_of(call) + close + 1] += ")";
      has_added_lines_ = true;
      rest = call.substr(close + 1);
    }
  }

  const std::string& text_;
  std::string code_;
  std::size_t file_;
  const std::set<std::string>& aliases_;
  std::set<std::size_t> spelt_out_;
  std::vector<Directive> conditionals_;  ///< The `#if` of each open conditional.
  std::map<std::size_t, std::string> insertions_;
  bool has_added_lines_ = false;
};

std::string without_backslashes(std::string_view literal) {
  std::string text;
  for (std::size_t i = 0; i < literal.size(); ++i) {
    i += literal[i] == '\\' && i + 1 < literal.size() ? 1 : 0;
    text += literal[i];
  }
  return text;
}

}  // namespace

std::string_view include_question_macros() {
  return "#define __PTXSTEP_QUOTE(...) #__VA_ARGS__\n"
         "#define __PTXSTEP_ASK(kind, file, line, ...) "
         "</kind/file/line/__PTXSTEP_QUOTE(__VA_ARGS__)>\n";
}

std::set<std::string> has_include_aliases(const Source& source) {
  std::set<std::string> aliases{"__has_include"};
  const auto add_those_of = [&](const SourceFile& file) {
    const std::string code =
        contains(file.text, "__has_include") ? blank_for_directives(file.text) : "";
    for (const Directive& directive : find_directives(file.text, code)) {
      if (directive.name == "define" && contains(directive.operands, "__has_include")) {
        aliases.emplace(leading_identifier(directive.operands));
      }
    }
  };
  add_those_of(source.main);
  std::ranges::for_each(source.headers, add_those_of);
  return aliases;
}

std::string with_include_questions(const std::string& text, std::size_t file,
                                   const std::set<std::string>& aliases) {
  return QuestionWriter(text, file, aliases).write();
}

std::string IncludeQuestion::header() const {
  const bool is_name =
      expansion.size() > 2 && ((expansion.front() == '"' && expansion.back() == '"') ||
                               (expansion.front() == '<' && expansion.back() == '>'));
  return is_name ? expansion.substr(1, expansion.size() - 2) : "";
}

std::optional<IncludeQuestion> find_include_question(std::string_view log) {
  const std::size_t at = log.find(fmt::format("open source file \"{}", question_prefix));
  if (at == std::string_view::npos) {
    return std::nullopt;
  }
  std::string_view name = log.substr(log.find('"', at) + 1);
  name = name.substr(0, name.find('\n'));
  name = name.substr(0, name.rfind('"'));
  const std::size_t literal = name.find('"');
  const std::vector<std::string_view> parts = split(name.substr(0, literal), '/');
  const auto file = parts.size() == 5 ? parse_unsigned(parts[2]) : std::nullopt;
  const auto line = parts.size() == 5 ? parse_unsigned(parts[3]) : std::nullopt;
  if (!file || !line || literal == std::string_view::npos) {
    return std::nullopt;
  }
  return IncludeQuestion{
      .name = std::string(name),
      .file = *file,
      .line = *line,
      .only_tests = parts[1] == "__ptxstep_test",
      .expansion = without_backslashes(name.substr(literal + 1, name.size() - literal - 2))};
}

std::vector<SourceFile> answer_include_question(const IncludeQuestion& question,
                                                const std::string& asking_file,
                                                const std::optional<std::string>& found) {
  if (!question.only_tests) {
    const std::string header =
        found ? fmt::format("\"{}{}\"", virtual_source_folder, *found) : question.expansion;
    return {{question.name,
             fmt::format("#line {} \"{}\"\n#include {}\n", question.line, asking_file, header)}};
  }
  std::vector<SourceFile> answers{{question.name, "\n"}};
  if (found) {
    answers.push_back({fmt::format("{}found{}", question_prefix,
                                   question.name.substr(question.name.find('/', 1))),
                       "\n"});
  }
  return answers;
}

}  // namespace ptxstep
