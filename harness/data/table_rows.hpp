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
  std::size_t width = 0;                ///< With the empty cells at both ends; 0 for a blank line.

  std::size_t end_column() const { return first_column + cells.size(); }
  std::string_view at(std::size_t column) const {
    return column >= first_column && column < end_column() ? cells[column - first_column] : "";
  }
};

/// Splits delimited text into rows of cells, without their quotes and the blanks around them.
/// Comment lines are passed over. A copy reads on from the same place.
class TableRowReader {
 public:
  /// A space as the delimiter stands for any run of blanks.
  TableRowReader(std::string_view text, std::uint64_t first_line, char delimiter)
      : rest_(text), line_(first_line), delimiter_(delimiter) {}

  /// From now on, the first `count` cells of each row are treated as empty.
  void skip_columns(std::size_t count) { skipped_columns_ = count; }

  /// Reads the next row that is not empty. Returns false at the end of the text.
  bool next(TableRow& row);
  /// The same, but the row may be empty.
  bool next_line(TableRow& row);

 private:
  void skip_blanks();
  std::string_view read_cell();

  std::string_view rest_;
  std::uint64_t line_;
  char delimiter_;
  std::size_t skipped_columns_ = 0;
};

/// Removes the first line from `text` and returns it, without its end.
std::string_view take_line(std::string_view& text);

}  // namespace ptxstep
