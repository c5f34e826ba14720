#pragma once

#include <optional>
#include <string>
#include <string_view>

// Numbers as spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5.

namespace ptxstep {

/// Rewrites a number as C writes it, given its decimal mark. Returns nullopt if its other
/// separators do not group the digits in threes.
std::optional<std::string> plain_number(std::string_view cell, char decimal);

/// The decimal marks with which a cell is a valid number. "1.234" is valid with either.
struct NumberReadings {
  bool with_point = false;
  bool with_comma = false;
};

NumberReadings readings_of(std::string_view cell);

}  // namespace ptxstep
