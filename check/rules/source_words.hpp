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

 private:
  std::vector<std::string_view> words_;
};

}  // namespace ptxstep::ptx
