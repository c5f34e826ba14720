#include "investigate/shrink/redact_source.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::shrink {
namespace {

constexpr std::size_t no_position = std::string_view::npos;

bool is_identifier_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

void blank_out(std::string& text, std::size_t begin, std::size_t end) {
  for (std::size_t at = begin; at < std::min(end, text.size()); ++at) {
    text[at] = text[at] == '\n' ? '\n' : ' ';
  }
}

std::vector<std::string_view> identifiers_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* end = std::find_if_not(at, text.end(), is_identifier_character);
    if (end != at) {
      words.emplace_back(at, end);
    }
    at = std::find_if(end, text.end(), is_identifier_character);
  }
  return words;
}

/// Returns the end of the comment or literal that starts at `at`, or `at` if none starts there.
std::size_t end_of_comment_or_literal(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("//")) {
    return std::min(text.find('\n', at), text.size());
  }
  if (rest.starts_with("/*")) {
    return std::min(text.find("*/", at + 2), text.size() - 2) + 2;
  }
  // An apostrophe may also be a digit separator, as in 1'000.
  if (rest[0] != '"' && (rest[0] != '\'' || (at != 0 && is_identifier_character(text[at - 1])))) {
    return at;
  }
  std::size_t end = at + 1;
  while (end < text.size() && text[end] != rest[0] && text[end] != '\n') {
    end += text[end] == '\\' ? 2 : 1;
  }
  return std::min(end + 1, text.size());
}

/// Two copies of a source file with different parts blanked out. Offsets are the same in both.
struct LayeredText {
  explicit LayeredText(std::string whole) : text(std::move(whole)), code(text) {
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = end_of_comment_or_literal(text, at);
      blank_out(code, at, end);
      if (text[at] == '/') {
        blank_out(text, at, end);
      }
      at = std::max(end, at + 1);
    }
    bool continues = false;
    for (const std::string_view line : split(text, '\n')) {
      const auto start = static_cast<std::size_t>(line.data() - text.data());
      if (continues || trim(line).starts_with('#')) {
        blank_out(code, start, start + line.size());
        directives.emplace_back(start, line);
        continues = trim(line).ends_with('\\');
      }
    }
  }

  /// Returns the final text. All directives are restored, so that #if and #endif still pair up.
  std::string finish() {
    for (const auto& [start, line] : directives) {
      text.replace(start, line.size(), line);
    }
    std::vector<std::string> lines;
    for (const std::string_view line : split(text, '\n')) {
      lines.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    }
    return join(lines, "\n");
  }

  std::string text;  ///< Without comments.
  std::string code;  ///< Without comments, literals or directives.
  std::vector<std::pair<std::size_t, std::string>> directives;
};

/// A kernel, device function or device variable at namespace scope.
struct DeviceDefinition {
  LayeredText* file = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;
  bool is_kernel = false;

  std::string_view text() const { return std::string_view(file->text).substr(begin, end - begin); }
};

/// Returns the name that a definition declares: the word before the first `(`, `[`, `=` or the end,
/// skipping attributes and template arguments.
std::string name_defined_by(std::string_view head) {
  int depth = 0;
  std::size_t outer_start = 0;
  std::string name;
  for (std::size_t at = 0; at <= head.size(); ++at) {
    const char c = at < head.size() ? head[at] : ';';
    if (depth == 0 && contains("(<[=;", {&c, 1})) {
      const auto words = identifiers_in(head.substr(outer_start, at - outer_start));
      name = words.empty() ? name : std::string(words.back());
      const bool is_attribute = name.ends_with("__") || is_among(name, {"alignas", "decltype"});
      if (name == "operator" || (c != '<' && !is_attribute)) {
        return name == "operator" ? "" : name;
      }
    }
    depth += (c == '(' || c == '<' ? 1 : 0) - (c == ')' || c == '>' ? 1 : 0);
    outer_start = c == ')' || c == '>' ? at + 1 : outer_start;
  }
  return {};
}

std::size_t end_of_braces(std::string_view code, std::size_t open) {
  int depth = 0;
  for (std::size_t at = open; at < code.size(); ++at) {
    depth += code[at] == '{' ? 1 : 0;
    if (code[at] == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return code.size();
}

using DeviceDefinitions = std::map<std::string, std::vector<DeviceDefinition>>;

void find_device_definitions(LayeredText& file, DeviceDefinitions& definitions) {
  const std::string_view code = file.code;
  for (std::size_t begin = 0, stop = 0; (stop = code.find_first_of(";{}", begin)) != no_position;) {
    const std::string_view head = code.substr(begin, stop - begin);
    const auto words = identifiers_in(head);
    const auto has = [&](std::string_view word) { return std::ranges::count(words, word) != 0; };
    const bool opens_scope = has("namespace") || (words.size() == 1 && has("extern"));
    const std::size_t end =
        code[stop] == '{' && !opens_scope ? end_of_braces(code, stop) : stop + 1;
    if (has("__global__") || has("__device__") || has("__constant__")) {
      definitions[name_defined_by(head)].push_back({&file, begin, end, has("__global__")});
    }
    begin = end;
  }
}

void drop_unneeded_definitions(std::vector<LayeredText>& files,
                               const std::set<std::string>& kernels) {
  DeviceDefinitions definitions;
  std::map<std::string, std::ptrdiff_t, std::less<>> mentions;
  const auto count_mentions = [&](std::string_view text, int step) {
    for (const std::string_view word : identifiers_in(text)) {
      mentions[std::string(word)] += step;
    }
  };
  for (LayeredText& file : files) {
    find_device_definitions(file, definitions);
    count_mentions(file.text, 1);
  }
  definitions.erase("");
  const auto drop_if_unneeded = [&](const DeviceDefinitions::value_type& entry) {
    const auto& [name, overloads] = entry;
    std::ptrdiff_t own_mentions = 0;
    for (const DeviceDefinition& each : overloads) {
      own_mentions += std::ranges::count(identifiers_in(each.text()), name);
    }
    if (kernels.contains(name) || (!overloads[0].is_kernel && mentions[name] > own_mentions)) {
      return false;
    }
    for (const DeviceDefinition& each : overloads) {
      count_mentions(each.text(), -1);
      blank_out(each.file->text, each.begin, each.end);
    }
    return true;
  };
  while (std::erase_if(definitions, drop_if_unneeded) != 0) {
  }
}

/// Registers a short name for each quoted absolute path in the text.
void note_quoted_paths(std::string_view text, ShortNames& files) {
  const auto pieces = split(text, '"');
  for (std::size_t i = 1; i < pieces.size(); i += 2) {
    if (pieces[i].starts_with('/') && pieces[i].rfind('/') != 0 && !pieces[i].ends_with('/')) {
      files.of(pieces[i]);
    }
  }
}

/// Rewrites each #include to the header's short name. The compiler finds headers through
/// `includes`, so the original spelling does not matter.
void shorten_includes(SourceFile& file, ShortNames& files) {
  for (const auto& [spelling, header] : std::exchange(file.includes, {})) {
    const std::string& name = file.includes[files.of(header)] = files.of(header);
    for (const auto& [open, close] : {std::pair('"', '"'), std::pair('<', '>')}) {
      const std::string spelt = open + spelling + close;
      for (std::size_t at = file.text.find(spelt); at != no_position;
           at = file.text.find(spelt, at + 1)) {
        file.text.replace(at, spelt.size(), open + name + close);
      }
    }
  }
}

}  // namespace

Source redact_source(Source source, const std::set<std::string>& kernels, ShortNames& files) {
  std::vector<SourceFile*> all{&source.main};
  for (SourceFile& header : source.headers) {
    all.push_back(&header);
  }
  std::vector<LayeredText> texts;
  for (SourceFile* file : all) {
    file->name = files.of(file->name);
    shorten_includes(*file, files);
    for (const auto& [start, line] : texts.emplace_back(file->text).directives) {
      note_quoted_paths(line, files);
    }
  }
  drop_unneeded_definitions(texts, kernels);
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i]->text = files.in(texts[i].finish());
  }
  for (auto& [name, value] : source.defines) {
    note_quoted_paths(value, files);
    value = files.in(value);
  }
  for (std::string& option : source.options) {
    option = files.in(option);
  }
  std::erase_if(source.options, [](const std::string& option) { return contains(option, "/"); });
  std::erase_if(source.instantiations, [&](const std::string& name) {
    return !kernels.contains(parse_kernel_name(name).base);
  });
  return source;
}

}  // namespace ptxstep::shrink
