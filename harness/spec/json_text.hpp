#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

// JSON as people write it. nlohmann/json parses it, and these types add what a spec needs: the
// place of each value, the text of each number, and some looser syntax.

namespace ptxstep {

constexpr std::uint64_t max_spec_bytes = 128 * mib;
constexpr std::uint64_t max_spec_values = 10'000'000;
constexpr int max_spec_depth = 64;

class JsonText;

/// A value that knows where it was written.
struct JsonNode {
  enum class Kind : std::uint8_t { Null, Bool, Number, String, Array, Object };

  const JsonText* owner = nullptr;
  std::uint32_t offset = 0;  ///< Where its key starts, or its value if it has no key.
  Kind kind = Kind::Null;
  std::string_view key;
  std::string_view text;  ///< A string's contents, or another scalar as it was written.
  std::vector<JsonNode> children;

  bool is_null() const { return kind == Kind::Null; }
  bool is_string() const { return kind == Kind::String; }
  bool is_array() const { return kind == Kind::Array; }
  bool is_object() const { return kind == Kind::Object; }
  bool is_scalar() const { return !is_null() && !is_array() && !is_object(); }

  /// Such as "scale.json:7:5: buffers.x".
  std::string place() const;
  /// Throws InputError with the place and the cause. So do the accessors below.
  [[noreturn]] void fail(std::string_view cause) const;
  /// Fails with "expected `what`", and what is here instead.
  [[noreturn]] void fail_expecting(std::string_view what) const;

  std::string as_string() const;
  bool as_bool() const;
  std::uint64_t as_unsigned(std::uint64_t minimum, std::uint64_t maximum) const;
  const std::vector<JsonNode>& items() const;
  const std::vector<JsonNode>& members() const;

  /// A member by a fixed key, in any letter case and with or without "_" or "-". Null if absent.
  const JsonNode* find(std::string_view fixed_key) const;
  const JsonNode& at(std::string_view fixed_key) const;
  /// Refuses any key that is not in `fixed_keys`, and suggests the nearest.
  void allow_keys(const std::vector<std::string>& fixed_keys) const;
};

/// Whether `written` is a spelling of `fixed_key`.
bool is_spelling_of(std::string_view written, std::string_view fixed_key);

/// A parsed text. It takes comments, trailing commas, and NaN and Infinity as Python writes them.
class JsonText {
 public:
  enum class Places { LineAndPath, NameOnly };

  /// `text` is UTF-8 and `name` is for messages. Throws InputError.
  JsonText(std::string text, std::string name, Places places = Places::LineAndPath);
  JsonText(const JsonText&) = delete;
  JsonText& operator=(const JsonText&) = delete;

  const JsonNode& root() const { return root_; }
  std::string place_of(const JsonNode& node) const;

 private:
  class Builder;
  std::string position(std::size_t offset) const;

  std::string text_;
  std::string name_;
  Places places_;
  std::vector<std::uint32_t> line_starts_;
  std::deque<std::string> unescaped_;
  JsonNode root_;
};

/// `text` as a JSON string. Bytes that are not UTF-8 are replaced.
std::string json_quoted(std::string_view text);

}  // namespace ptxstep
