#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Cuts printed text into what each call of printf gave. Threads take turns between calls, and
/// nothing in the text marks where one ends, so they are recognised by their formats.
class PrintfFormats {
 public:
  /// Adds the string literals of the launch's module.
  void add_those_of(const Launch& launch);
  void add(std::string_view format);

  /// Then lines are calls, or whole parts of them.
  bool all_end_lines() const;
  /// Then the same lines may have come from other calls.
  bool any_spans_lines() const;

  /// Text that fits no format is cut at the ends of lines.
  std::vector<std::string_view> split_calls(std::string_view printed) const;

 private:
  /// A conversion, such as the `d` of `%5d`, and the literal text after it. The first has none.
  struct Part {
    char conversion = 0;
    std::string literal;
  };
  using Format = std::vector<Part>;

  /// The length of the start of `text` that the format could have printed; 0 if there is none.
  std::size_t match(const Format& format, std::string_view text) const;
  /// The same for any format.
  std::size_t match_any(std::string_view text) const;
  /// The length of the longest string literal that starts `text` and has `after` behind it. A
  /// kernel's `%s` nearly always prints one of those.
  std::optional<std::size_t> match_literal(std::string_view text, std::string_view after) const;

  std::vector<Format> formats_;  ///< Those with the most literal text first.
};

}  // namespace ptxstep
