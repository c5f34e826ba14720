#pragma once

#include <optional>
#include <string>

#include "harness/data/table.hpp"
#include "harness/data/table_rows.hpp"

namespace ptxstep {

/// Where in a text the numbers of a table are.
struct TableLayout {
  char delimiter = ' ';
  bool names_delimiter = false;  ///< The options or the text itself gave it.
  /// Reads on from below the headings, and leaves out row labels.
  TableRowReader data{"", 1, ' '};
  TableRow header;  ///< The last heading above the data.
  TableRow first;   ///< The first row of data that is not empty.
  /// The columns that some row fills, or that a heading names.
  std::size_t first_column = 0;
  std::size_t end_column = 0;
  /// Why something that is left in or out could be meant otherwise, with its place and the key that
  /// settles it. Empty if there is nothing.
  std::string ambiguity;
};

/// Throws InputError, naming the line, if it cannot tell headings from data.
TableLayout find_table_layout(std::string_view text, std::string_view name,
                              const TableOptions& options);

bool is_number_cell(std::string_view cell);
/// Empty, or a word that stands for no value, such as R's "NA".
bool is_missing_cell(std::string_view cell);
/// What to add to a message about a row that may be a heading.
std::string heading_hint(const TableRow& row);

}  // namespace ptxstep
