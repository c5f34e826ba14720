#include "harness/spec/json_text.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_set>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

class JsonText::Parser {
 public:
  enum class Mode { Check, Keep };

  Parser(JsonText& owner, Mode mode) : owner_(owner), rest_(owner.text_), mode_(mode) {}

  JsonNode parse_document() {
    JsonNode root = parse_value(0);
    skip_blanks();
    if (!rest_.empty()) {
      fail_expecting("the end of the text");
    }
    return root;
  }

 private:
  std::uint32_t offset() const {
    return static_cast<std::uint32_t>(owner_.text_.size() - rest_.size());
  }

  [[noreturn]] void fail_at(std::uint32_t where, std::string_view cause) const {
    throw InputError("{}: {}", owner_.position(where), cause);
  }

  [[noreturn]] void fail_expecting(std::string_view what) const {
    if (rest_.empty()) {
      fail_at(offset(), fmt::format("expected {}, but the text ends", what));
    }
    const bool wrong_quote = rest_.starts_with('\'') || rest_.starts_with("\u201C");
    fail_at(offset(),
            fmt::format("expected {}, not: {}{}", what, excerpt(rest_.substr(0, rest_.find('\n'))),
                        wrong_quote ? " (JSON takes only straight double quotes)" : ""));
  }

  bool take(std::string_view text) {
    const bool found = rest_.starts_with(text);
    rest_.remove_prefix(found ? text.size() : 0);
    return found;
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      const char next = rest_[0];
      if (next == ' ' || next == '\n' || next == '\t' || next == '\r') {
        rest_.remove_prefix(1);
      } else if (next == '#' || (next == '/' && take("//"))) {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (next == '/' && rest_.starts_with("/*")) {
        const std::size_t end = rest_.find("*/", 2);
        if (end == std::string_view::npos) {
          fail_at(offset(), "this comment is never closed");
        }
        rest_.remove_prefix(end + 2);
      } else if (!take("\u00A0")) {
        return;
      }
    }
  }

  bool take_token(std::string_view token) {
    skip_blanks();
    return take(token);
  }

  std::string_view parse_string() {
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') {
      end += rest_[end] == '\\' ? 2 : 1;
    }
    if (end >= rest_.size() || rest_[end] != '"') {
      fail_at(offset(), "this string is not closed on its line");
    }
    std::string_view contents = rest_.substr(1, end - 1);
    if (contains(contents, "\\")) {
      const auto decoded = nlohmann::json::parse(rest_.substr(0, end + 1), nullptr, false);
      if (!decoded.is_string()) {
        fail_at(offset(), R"(this string has a bad escape; write a backslash as \\)");
      }
      contents = owner_.unescaped_.emplace_back(decoded.get<std::string>());
      if (contents.find('\0') != std::string_view::npos) {
        fail_at(offset(), "this string holds a zero byte");
      }
    }
    rest_.remove_prefix(end + 1);
    return contents;
  }

  void parse_word(JsonNode& node) {
    const auto in_word = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '+' || c == '-' || c == '.';
    };
    node.text = {rest_.begin(), std::ranges::find_if_not(rest_, in_word)};
    const std::string lower = to_lower(node.text);
    if (lower == "true" || lower == "false") {
      node.kind = JsonNode::Kind::Bool;
    } else if (is_number_text(node.text)) {
      node.kind = JsonNode::Kind::Number;
    } else if (lower != "null") {
      fail_expecting("a value");
    }
    rest_.remove_prefix(node.text.size());
  }

  JsonNode parse_member(int depth, std::unordered_set<std::string_view>& keys) {
    const std::uint32_t start = offset();
    if (!rest_.starts_with('"')) {
      fail_expecting("a key in double quotes, or '}'");
    }
    const std::string_view key = parse_string();
    if (mode_ == Mode::Keep && !keys.insert(key).second) {
      fail_at(start, fmt::format("the key '{}' is given twice", excerpt(key)));
    }
    if (!take_token(":")) {
      fail_expecting("':' after the key");
    }
    JsonNode member = parse_value(depth);
    member.offset = start;
    member.key = key;
    return member;
  }

  void parse_children(JsonNode& node, int depth) {
    if (depth > max_spec_depth) {
      fail_at(node.offset, fmt::format("this nests deeper than the limit of {}", max_spec_depth));
    }
    const std::string_view close = node.is_object() ? "}" : "]";
    std::unordered_set<std::string_view> keys;
    while (!take_token(close)) {
      JsonNode child = node.is_object() ? parse_member(depth, keys) : parse_value(depth);
      if (mode_ == Mode::Keep) {
        node.children.push_back(std::move(child));
      }
      if (!take_token(",") && !rest_.starts_with(close)) {
        fail_expecting(fmt::format("',' or '{}'", close));
      }
    }
  }

  JsonNode parse_value(int depth) {
    skip_blanks();
    if (++values_ > max_spec_values) {
      fail_at(offset(), fmt::format("there are more values than the limit of {}; keep large data "
                                    "in a file",
                                    max_spec_values));
    }
    JsonNode node{.owner = &owner_, .offset = offset()};
    if (rest_.starts_with('{') || rest_.starts_with('[')) {
      node.kind = rest_[0] == '{' ? JsonNode::Kind::Object : JsonNode::Kind::Array;
      rest_.remove_prefix(1);
      parse_children(node, depth + 1);
    } else if (rest_.starts_with('"')) {
      node.kind = JsonNode::Kind::String;
      node.text = parse_string();
    } else {
      parse_word(node);
    }
    return node;
  }

  JsonText& owner_;
  std::string_view rest_;
  Mode mode_;
  std::uint64_t values_ = 0;
};

JsonText::JsonText(std::string text, std::string name, Places places)
    : text_(std::move(text)), name_(std::move(name)), places_(places), line_starts_{0} {
  if (text_.size() > max_spec_bytes) {
    throw InputError("{}: it is larger than the limit of {}", name_, format_size(max_spec_bytes));
  }
  for (std::uint32_t i = 0; i < text_.size(); ++i) {
    if (text_[i] == '\n') {
      line_starts_.push_back(i + 1);
    }
  }
  // Nodes take far more memory than their text, so a first pass refuses too many before any is
  // kept. Each value follows a comma or an opening bracket, which bounds their number.
  const auto could_start_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::cmp_greater_equal(std::ranges::count_if(text_, could_start_value), max_spec_values)) {
    Parser(*this, Parser::Mode::Check).parse_document();
    unescaped_.clear();
  }
  root_ = Parser(*this, Parser::Mode::Keep).parse_document();
}

std::string JsonText::position(std::size_t offset) const {
  if (places_ == Places::NameOnly) {
    return name_;
  }
  const auto next_line = std::ranges::upper_bound(line_starts_, offset);
  return fmt::format("{}:{}:{}", name_, next_line - line_starts_.begin(),
                     offset - *std::prev(next_line) + 1);
}

std::string JsonText::place_of(const JsonNode& node) const {
  if (places_ == Places::NameOnly || &node == &root_) {
    return position(node.offset);
  }
  // Children are in the order of the text, so offsets lead from the root to any node.
  std::string path;
  for (const JsonNode* parent = &root_; parent != &node;) {
    const auto child =
        std::prev(std::ranges::upper_bound(parent->children, node.offset, {}, &JsonNode::offset));
    path += parent->is_array() ? fmt::format("[{}]", child - parent->children.begin())
                               : fmt::format("{}{}", path.empty() ? "" : ".", excerpt(child->key));
    parent = &*child;
  }
  return fmt::format("{}: {}", position(node.offset), path);
}

std::string json_quoted(std::string_view text) { return dump_json(text); }

}  // namespace ptxstep
