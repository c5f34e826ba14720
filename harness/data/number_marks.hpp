#pragma once

#include <optional>
#include <string>
#include <string_view>

// Numbers as spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5.

namespace ptxstep {

/// The number as C writes it, given its decimal mark. Empty if the other marks in it do not group
/// its digits in threes.
std::optional<std::string> plain_number(std::string_view cell, char decimal);

/// Which decimal marks make a cell a number. "1.234" is one with either.
struct NumberReadings {
  bool with_point = false;
  bool with_comma = false;
};

NumberReadings readings_of(std::string_view cell);

}  // namespace ptxstep
