#pragma once

#include <string_view>
#include <vector>

namespace ptxstep::ptx {

/// A pointer whose name is this and a shared variable's stands in for that one's debug information.
constexpr std::string_view type_marker_prefix = "ptxstep_address_of_";

/// The names and numbers on a line of C++.
class SourceWords {
 public:
  explicit SourceWords(std::string_view line);

  bool is_empty() const { return words_.empty(); }
  bool has(std::string_view word) const;
  /// Whether a type or a literal on the line may make its arithmetic unsigned.
  bool may_be_unsigned() const;
  /// Whether a subscript follows the name somewhere.
  bool subscripts(std::string_view name) const;
  bool casts_pointer() const;
  /// The names that stand where a type would in a cast, leaving out the signed types. A call of a
  /// function or of a macro looks the same.
  std::vector<std::string_view> possible_casts() const;

 private:
  /// What follows a word, from the next character that is no space.
  std::string_view after(std::string_view word) const;
  std::string_view before(std::string_view word) const;

  std::string_view line_;
  std::vector<std::string_view> words_;
};

}  // namespace ptxstep::ptx
