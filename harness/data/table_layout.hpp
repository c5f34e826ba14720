#pragma once

#include <optional>
#include <string>

#include "harness/data/table.hpp"
#include "harness/data/table_rows.hpp"

namespace ptxstep {

/// Where in a text the numbers of a table are.
struct TableLayout {
  char delimiter = ' ';
  bool names_delimiter = false;  ///< The options or a "sep=" line gave the delimiter.
  /// Reads on from below the headings, and leaves out row labels.
  TableRowReader data{"", 1, ' '};
  TableRow header;  ///< The last heading above the data.
  TableRow first;   ///< The first row of data that is not empty.
  /// The columns that some row fills, or that a heading names.
  std::size_t first_column = 0;
  std::size_t end_column = 0;
  /// A message about a row or column that could be either data or labels, with its location and the
  /// spec key that decides. Empty if nothing is ambiguous.
  std::string ambiguity;
};

/// Throws InputError, naming the line, if it cannot tell headings from data.
TableLayout find_table_layout(std::string_view text, std::string_view name,
                              const TableOptions& options);

bool is_number_cell(std::string_view cell);
/// Whether a cell is empty or marks a missing value, as R's "NA" does.
bool is_missing_cell(std::string_view cell);
/// What to add to a message about a row that may be a heading.
std::string heading_hint(const TableRow& row);

}  // namespace ptxstep
