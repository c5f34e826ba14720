#include "harness/spec/json_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <unordered_set>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view json_blanks = " \t\r\n";

/// The bare word that starts `text`, such as `0x1p-3`, `NaN` or `True`.
std::string_view leading_word(std::string_view text) {
  const auto in_word = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '+' || c == '-' || c == '.';
  };
  return {text.begin(), std::ranges::find_if_not(text, in_word)};
}

/// The string that starts `text`, with its quotes. Empty if it is not closed on its line.
std::string_view leading_string(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n') {
    end += text[end] == '\\' ? 2 : 1;
  }
  return text.substr(0, end < text.size() && text[end] == '"' ? end + 1 : 0);
}

/// The comment or no-break space that starts `text`. Empty if there is none, or it is not closed.
std::string_view leading_comment(std::string_view text) {
  if (text.starts_with('#') || text.starts_with("//")) {
    return text.substr(0, text.find('\n'));
  }
  if (text.starts_with("/*")) {
    const std::size_t end = text.find("*/", 2);
    return text.substr(0, end == std::string_view::npos ? 0 : end + 2);
  }
  return text.starts_with("\u00A0") ? "\u00A0" : "";
}

}  // namespace

/// Builds the nodes from nlohmann's events. The library reads a strict copy of the text in which
/// every token has its original offset, and the nodes take their text from the original.
class JsonText::Builder {
 public:
  explicit Builder(JsonText& owner) : owner_(owner), text_(owner.text_), strict_(owner.text_) {}

  void build() {
    make_strict();
    nlohmann::json::sax_parse(strict_, this);
  }

  // The strict copy has 0 for every bare word, so the library reports no other kind of word.
  static bool null() { return false; }
  static bool boolean(bool /*value*/) { return false; }
  static bool number_integer(std::int64_t /*value*/) { return false; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return false; }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }

  bool number_unsigned(std::uint64_t /*zero*/) {
    JsonNode& node = add_node(JsonNode::Kind::Null);
    node.text = leading_word(text_.substr(next_));
    const std::string lower = to_lower(node.text);
    if (lower == "true" || lower == "false") {
      node.kind = JsonNode::Kind::Bool;
    } else if (is_number_text(node.text)) {
      node.kind = JsonNode::Kind::Number;
    } else if (lower != "null") {
      fail_expecting("a value");
    }
    return pass(node.text.size());
  }

  bool string(std::string& decoded) {
    JsonNode& node = add_node(JsonNode::Kind::String);
    node.text = take_string(decoded);
    return true;
  }

  bool key(std::string& decoded) {
    const std::uint32_t start = find_token();
    key_ = {start, take_string(decoded)};
    if (!open_.back().keys.insert(key_->text).second) {
      fail_at(start, fmt::format("the key '{}' is given twice", excerpt(key_->text)));
    }
    return true;
  }

  bool start_object(std::size_t /*count*/) { return open(JsonNode::Kind::Object); }
  bool start_array(std::size_t /*count*/) { return open(JsonNode::Kind::Array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  /// The library's messages would describe the strict copy, so these describe the original.
  bool parse_error(std::size_t read, const std::string& /*token*/, const std::exception& error) {
    const std::size_t last_end = next_;
    next_ = std::min<std::size_t>(find_token(), read - 1);
    const std::string_view rest = text_.substr(next_);
    if (rest.starts_with("/*")) {
      fail_at(next_, "this comment is never closed");
    }
    if (rest.starts_with('"') && contains(error.what(), "invalid string")) {
      fail_at(next_, leading_string(rest).empty()
                         ? "this string is not closed on its line"
                         : R"(this string has a bad escape; write a backslash as \\)");
    }
    fail_expecting(expected(strict_.find_first_not_of(json_blanks, last_end) < next_));
  }

 private:
  struct Key {
    std::uint32_t offset = 0;
    std::string_view text;
  };
  struct Container {
    JsonNode* node = nullptr;
    std::unordered_set<std::string_view> keys;
  };

  void blank(std::size_t at, std::size_t length) { std::fill_n(&strict_[at], length, ' '); }

  /// Blanks comments and trailing commas. It also counts the values, since nodes take far more
  /// memory than their text and too many must be refused before any is made.
  void make_strict() {
    std::uint64_t values = 0;
    std::array<char, 2> last_two{'[', '['};  // The first characters of the last two tokens.
    std::size_t last = 0;
    for (std::size_t at = 0; (at = text_.find_first_not_of(json_blanks, at)) < text_.size();) {
      if (const std::size_t length = leading_comment(text_.substr(at)).size()) {
        blank(at, length);
        at += length;
        continue;
      }
      const char first = text_[at];
      const auto is_one_of = [](char c, std::string_view set) { return contains(set, {&c, 1}); };
      if (is_one_of(first, "]}") && last_two[1] == ',' && !is_one_of(last_two[0], "[{,:")) {
        blank(last, 1);
      }
      // A colon shows that the string before it was a key, and no value.
      values += is_one_of(first, ",:]}") ? 0 : 1;
      values -= first == ':' && last_two[1] == '"' ? 1 : 0;
      if (values > max_spec_values) {
        fail_at(at,
                fmt::format("there are more values than the limit of {}; keep large data in a file",
                            max_spec_values));
      }
      last_two = {last_two[1], first};
      last = at;
      at += is_one_of(first, "[]{},:") ? 1 : simplify_scalar(at);
    }
  }

  /// Writes 0 for a bare word, and blanks a string that has no escapes, so that it may hold tabs.
  /// Returns its length. What is neither is left, with all after it, for the library to refuse.
  std::size_t simplify_scalar(std::size_t at) {
    const std::string_view rest = text_.substr(at);
    const bool is_string = rest.starts_with('"');
    const std::string_view token = is_string ? leading_string(rest) : leading_word(rest);
    if (token.empty()) {
      return rest.size();
    }
    if (!is_string) {
      blank(at, token.size());
      strict_[at] = '0';
    } else if (!contains(token, "\\")) {
      blank(at + 1, token.size() - 2);
    }
    return token.size();
  }

  /// Moves to the start of the token that the library is reporting.
  std::uint32_t find_token() {
    next_ = std::min(strict_.find_first_not_of(" \t\r\n,:", next_), strict_.size());
    return static_cast<std::uint32_t>(next_);
  }

  bool pass(std::size_t length) {
    next_ += length;
    return true;
  }

  std::string_view take_string(std::string& decoded) {
    const std::string_view written = leading_string(text_.substr(next_));
    if (decoded.find('\0') != std::string::npos) {
      fail_at(next_, "this string holds a zero byte");
    }
    next_ += written.size();
    return contains(written, "\\") ? owner_.unescaped_.emplace_back(std::move(decoded))
                                   : written.substr(1, written.size() - 2);
  }

  JsonNode& add_node(JsonNode::Kind kind) {
    const Key key = std::exchange(key_, {}).value_or(Key{find_token(), {}});
    JsonNode& node = open_.empty() ? owner_.root_ : open_.back().node->children.emplace_back();
    return node = {.owner = &owner_, .offset = key.offset, .kind = kind, .key = key.text};
  }

  bool open(JsonNode::Kind kind) {
    open_.push_back({&add_node(kind), {}});
    if (std::cmp_greater(open_.size(), max_spec_depth)) {
      fail_at(next_, fmt::format("this nests deeper than the limit of {}", max_spec_depth));
    }
    return pass(1);
  }

  bool close() {
    open_.pop_back();
    find_token();
    return pass(1);
  }

  /// What may come next, given whether a comma or a colon has followed the last token.
  std::string_view expected(bool is_separated) const {
    if (open_.empty()) {
      return owner_.root_.owner == nullptr ? "a value" : "the end of the text";
    }
    if (key_) {
      return is_separated ? "a value" : "':' after the key";
    }
    const JsonNode& parent = *open_.back().node;
    if (is_separated || parent.children.empty()) {
      return parent.is_object() ? "a key in double quotes, or '}'" : "a value";
    }
    return parent.is_object() ? "',' or '}'" : "',' or ']'";
  }

  [[noreturn]] void fail_at(std::size_t where, std::string_view cause) const {
    throw InputError("{}: {}", owner_.position(where), cause);
  }

  [[noreturn]] void fail_expecting(std::string_view what) const {
    const std::string_view rest = text_.substr(next_);
    if (rest.empty()) {
      fail_at(next_, fmt::format("expected {}, but the text ends", what));
    }
    const bool wrong_quote = rest.starts_with('\'') || rest.starts_with("\u201C");
    fail_at(next_,
            fmt::format("expected {}, not: {}{}", what, excerpt(rest.substr(0, rest.find('\n'))),
                        wrong_quote ? " (JSON takes only straight double quotes)" : ""));
  }

  JsonText& owner_;
  std::string_view text_;
  std::string strict_;
  std::size_t next_ = 0;  // The end of the last token that was reported, or the start of this one.
  std::optional<Key> key_;  // The key whose value comes next.
  std::vector<Container> open_;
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
  Builder(*this).build();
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
