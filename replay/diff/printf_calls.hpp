#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Splits printed text into the output of each printf call. Threads interleave between calls, and
/// nothing in the text marks where a call ends, so calls are recognised by their formats.
class PrintfFormats {
 public:
  /// Adds the string literals of the launch's module.
  void add_those_of(const Launch& launch);
  void add(std::string_view format);

  /// Whether every format ends in a newline, so that no line mixes the output of two calls.
  bool all_end_lines() const;
  /// Whether a call can print its values on several lines. If so, equal sets of lines may still
  /// have come from different calls.
  bool any_spans_lines() const;

  /// Text that fits no format is cut at the ends of lines.
  std::vector<std::string_view> split_calls(std::string_view printed) const;

 private:
  /// A conversion, such as the `d` of `%5d`, and the literal text after it. A format's first part
  /// has no conversion.
  struct Part {
    char conversion = 0;
    std::string literal;
  };
  using Format = std::vector<Part>;

  /// The length of the start of `text` that the format could have printed; 0 if there is none.
  std::size_t match(const Format& format, std::string_view text) const;
  /// Like `match`, but tries every format.
  std::size_t match_any(std::string_view text) const;
  /// The length of the longest string literal that starts `text` and is followed by `after`. A
  /// kernel's `%s` nearly always prints a literal of its module.
  std::optional<std::size_t> match_literal(std::string_view text, std::string_view after) const;

  std::vector<Format> formats_;  ///< Sorted by length of literal text, longest first.
};

}  // namespace ptxstep
