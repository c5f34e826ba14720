#include "investigate/debug/declarations.hpp"

#include <cctype>

#include "base/text.hpp"

namespace ptxstep::debug {
namespace {

/// Returns the position of `name` as a whole word in the line, or npos.
std::size_t find_word(std::string_view line, std::string_view name) {
  const auto continues_word = [&](std::size_t at) {
    return at < line.size() &&
           (std::isalnum(static_cast<unsigned char>(line[at])) != 0 || line[at] == '_');
  };
  std::size_t at = line.find(name);
  while (at != std::string_view::npos &&
         (continues_word(at - 1) || continues_word(at + name.size()))) {
    at = line.find(name, at + 1);
  }
  return at;
}

std::string_view without_comment(std::string_view line) {
  return trim(line.substr(0, std::min(line.find("//"), line.find("/*"))));
}

/// Resolves the macros and constants that the source defines exactly once.
class SourceConstants final : public Names {
 public:
  explicit SourceConstants(const Sources& sources) : sources_(sources) {}

  Expression find(std::string_view name) const override {
    const auto given = sources_.defines().find(std::string(name));
    const std::vector<std::string_view> definitions =
        given != sources_.defines().end() ? std::vector<std::string_view>{given->second}
                                          : definitions_of(name);
    if (constexpr int max_lookups = 16; definitions.size() != 1 || ++lookups_ > max_lookups) {
      throw InputError("'{}' is not known", name);
    }
    return parse_expression(definitions.front(), *this);
  }

  Value pointer_to(std::uint64_t /*address*/) const override {
    throw InputError("that is not a constant");
  }

 private:
  std::vector<std::string_view> definitions_of(std::string_view name) const {
    std::vector<std::string_view> definitions;
    for (const auto& [number, file] : sources_.files()) {
      for (const std::string& whole : file.lines) {
        const std::string_view line = without_comment(whole);
        const std::size_t at = find_word(line, name);
        if (at == std::string_view::npos) {
          continue;
        }
        const std::string_view after = trim(line.substr(at + name.size()));
        if (trim(line.substr(0, at)) == "#define") {
          definitions.push_back(after);
        } else if (contains(line.substr(0, at), "const") && after.starts_with("= ")) {
          definitions.push_back(after.substr(1, after.find_first_of(",;") - 1));
        }
      }
    }
    return definitions;
  }

  const Sources& sources_;
  mutable int lookups_ = 0;
};

/// Evaluates the extents after the first in text such as "[16][TILE + 1];".
InnerExtents inner_extents(std::string_view text, const Sources& sources, const Scope& scope) {
  InnerExtents inner{};
  const std::vector<std::string_view> pieces = split(text, ']');
  try {
    for (std::size_t i = 1; i < pieces.size() && trim(pieces[i]).starts_with('['); ++i) {
      if (i > inner.size()) {
        return {};
      }
      const SourceConstants constants(sources);
      const Value extent = evaluate(parse_expression(trim(pieces[i]).substr(1), constants), scope);
      inner.at(i - 1) = static_cast<std::uint16_t>(whole_number(extent));
    }
  } catch (const InputError&) {
    return {};
  }
  return inner;
}

/// Returns the type at the start of text such as "float a[4], ", or U64 if a pointer follows.
std::optional<ElementType> leading_type(std::string_view text) {
  if (trim(text).ends_with('*')) {
    return ElementType::U64;
  }
  const std::size_t end = text.find_first_of(",[=");
  const std::string_view first = trim(text.substr(0, end));
  return parse_c_type(end == std::string_view::npos ? first : first.substr(0, first.rfind(' ')));
}

std::optional<Declaration> declaration_in(std::string_view line, std::string_view name,
                                          const Sources& sources, const Scope& scope) {
  for (std::string_view statement : split(without_comment(line), ';')) {
    statement = statement.substr(0, statement.find('='));
    statement = statement.substr(statement.rfind('{') + 1);
    const std::size_t at = find_word(statement, name);
    const std::string_view before = statement.substr(0, at);
    const bool is_function = contains(before, "(") && !contains(before, "align");
    if (at != std::string_view::npos && !is_function &&
        (contains(before, "__shared__") || contains(before, "__constant__") ||
         contains(before, "__device__"))) {
      const std::string_view after = trim(statement.substr(at + name.size()));
      const bool is_array = after.starts_with('[');
      return Declaration{leading_type(before), is_array,
                         is_array ? inner_extents(after, sources, scope) : InnerExtents{}};
    }
  }
  return std::nullopt;
}

}  // namespace

Declaration find_declaration(std::string_view name, const MappedInstruction& user,
                             const Sources& sources, const Timeline& timeline) {
  const Scope scope{ThreadView(timeline, ThreadId{}), std::nullopt};
  // Kernels may reuse a name, so take the last declaration before the use.
  for (std::size_t level = user.places.size(); level-- > 0;) {
    const Listing& file = sources.files().at(user.places[level].file);
    const auto last = std::min<std::size_t>(user.places[level].line, file.lines.size());
    for (std::size_t i = last; i-- > 0;) {
      if (const auto found = declaration_in(file.lines[i], name, sources, scope)) {
        return *found;
      }
    }
  }
  return {};
}

}  // namespace ptxstep::debug
