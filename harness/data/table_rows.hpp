#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ptxstep {

struct TableRow {
  std::uint64_t line = 0;
  std::size_t first_column = 0;         ///< How many empty cells come before `cells`.
  std::vector<std::string_view> cells;  ///< From the first that is not empty to the last.
};

/// Splits delimited text into rows of cells, without their quotes and the blanks around them.
/// Empty rows and comment lines are passed over. A copy reads on from the same place.
class TableRowReader {
 public:
  /// A space as the delimiter stands for any run of blanks.
  TableRowReader(std::string_view text, std::uint64_t first_line, char delimiter)
      : rest_(text), line_(first_line), delimiter_(delimiter) {}

  /// False at the end of the text.
  bool next(TableRow& row);

 private:
  void skip_blanks();
  std::string_view read_cell();

  std::string_view rest_;
  std::uint64_t line_;
  char delimiter_;
};

/// Removes the first line from `text` and returns it, without its end.
std::string_view take_line(std::string_view& text);

}  // namespace ptxstep
