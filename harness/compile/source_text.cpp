#include "harness/compile/source_text.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

std::string_view trailing_name(std::string_view text) {
  text = trim(text);
  std::size_t start = text.size();
  while (start > 0 && is_name_character(text[start - 1])) {
    --start;
  }
  return text.substr(start);
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char c : trim(text)) {
    if (std::isspace(static_cast<unsigned char>(c)) == 0) {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return line;
}

std::string template_head_before(std::string_view text) {
  const std::size_t previous_end = text.find_last_of(";{}");
  const std::string_view declaration = text.substr(previous_end == nowhere ? 0 : previous_end);
  const std::size_t start = declaration.find("template");
  const std::size_t end = declaration.rfind('>');
  if (start == nowhere || end == nowhere || end < start) {
    return {};
  }
  return on_one_line(declaration.substr(start, end + 1 - start));
}

}  // namespace

std::string blank_comments(std::string_view source) {
  std::string text(source);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 3, "'\"'") == 0) {
      i += 2;
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) {
        i += text[i] == '\\' ? 1 : 0;
      }
    } else if (text.compare(i, 2, "//") == 0 || text.compare(i, 2, "/*") == 0) {
      const std::string_view closer = text[i + 1] == '/' ? "\n" : "*/";
      const std::size_t found = text.find(closer, i + 2);
      const std::size_t end = found == nowhere ? text.size() : found + closer.size();
      for (; i < end; ++i) {
        text[i] = text[i] == '\n' ? '\n' : ' ';
      }
      --i;
    }
  }
  return text;
}

std::size_t closing_parenthesis(std::string_view text, std::size_t open) {
  int depth = 0;
  for (std::size_t i = open; i < text.size(); ++i) {
    depth += text[i] == '(' ? 1 : 0;
    if (text[i] == ')' && --depth == 0) {
      return i;
    }
  }
  return nowhere;
}

std::vector<IncludeMention> find_includes(std::string_view text) {
  const std::string code = blank_comments(text);
  constexpr std::string_view keyword = "include";
  std::vector<IncludeMention> mentions;
  for (std::size_t at = code.find(keyword); at != nowhere; at = code.find(keyword, at + 1)) {
    const std::string_view before = std::string_view(code).substr(0, at);
    const std::size_t open = code.find_first_not_of(" \t(", at + keyword.size());
    if (!(trim(before).ends_with('#') || before.ends_with("__has_")) || open == nowhere ||
        (code[open] != '"' && code[open] != '<')) {
      continue;
    }
    const bool quoted = code[open] == '"';
    const std::size_t close = code.find_first_of(quoted ? "\"\n" : ">\n", open + 1);
    if (close != nowhere && code[close] != '\n') {
      mentions.push_back({open, code.substr(open + 1, close - open - 1), quoted});
    }
  }
  return mentions;
}

std::vector<KernelDeclaration> find_kernel_declarations(std::string_view text) {
  const std::string blanked = blank_comments(text);
  const std::string_view code = blanked;
  constexpr std::string_view keyword = "__global__";
  std::vector<KernelDeclaration> declarations;
  for (std::size_t at = code.find(keyword); at != nowhere; at = code.find(keyword, at + 1)) {
    for (std::size_t open = code.find('(', at); open != nowhere;) {
      const std::size_t close = closing_parenthesis(code, open);
      if (close == nowhere) {
        break;
      }
      const std::string_view name = trailing_name(code.substr(0, open));
      // An attribute, such as __launch_bounds__(256), can stand before the name.
      if (name.starts_with("__") && name.ends_with("__")) {
        open = code.find('(', close);
        continue;
      }
      declarations.push_back(
          {std::string(name), template_head_before(code.substr(0, at)),
           split_arguments(on_one_line(code.substr(open + 1, close - open - 1)))});
      break;
    }
  }
  return declarations;
}

std::string declared_name(std::string_view parameter) {
  const std::string_view declarator = trim(parameter.substr(0, parameter.find_first_of("=[")));
  const std::string_view name = trailing_name(declarator);
  const std::string_view type = trim(declarator.substr(0, declarator.size() - name.size()));
  const bool is_part_of_type = type.empty() || type == "const" || type.ends_with("::") ||
                               name.starts_with("__") || name == "const" || name == "int" ||
                               name == "long" || name == "char" || name == "short";
  return is_part_of_type ? "" : std::string(name);
}

std::string name_for_compiler(const SourceFile& file) {
  std::string name = file.name;
  std::ranges::replace_if(name, [](char c) { return c == '"' || c == '\\' || c == '\n'; }, '_');
  return std::string(virtual_source_folder) + name;
}

std::string with_includes_replaced(const SourceFile& file,
                                   const std::function<std::string(const std::string&)>& path_of) {
  std::string text = file.text;
  const auto mentions = find_includes(text);
  for (const IncludeMention& mention : std::views::reverse(mentions)) {
    if (const auto found = file.includes.find(mention.name); found != file.includes.end()) {
      text.replace(mention.position, mention.name.size() + 2,
                   fmt::format("\"{}\"", path_of(found->second)));
    }
  }
  return text;
}

std::string under_name_of(const SourceFile& file, std::string_view text) {
  return fmt::format("#line 1 \"{}\"\n{}\n", name_for_compiler(file), text);
}

}  // namespace ptxstep
