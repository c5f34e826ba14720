#include "harness/data/table_layout.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"
#include "harness/data/number_marks.hpp"

namespace ptxstep {
namespace {

/// Whether a cell is a number, a mistyped number or a missing value, and so cannot be a heading.
bool is_data_cell(std::string_view cell) {
  const std::size_t digit = cell.find_first_not_of("+-.(");
  const bool full_width_digit = cell >= "\uFF10" && cell < "\uFF1A";
  return is_number_cell(cell) || full_width_digit || is_missing_cell(cell) ||
         (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'))) ||
         (digit != std::string_view::npos && cell[digit] >= '0' && cell[digit] <= '9');
}

/// Whether a tab-delimited table also has numbers that are separated only by spaces.
bool has_spaces_between_numbers(std::string_view text) {
  const auto is_several = [](std::string_view cell) {
    return !is_number_cell(cell) && std::ranges::all_of(split(cell, ' '), [](auto word) {
      return word.empty() || is_number_cell(word);
    });
  };
  TableRowReader reader(text, 1, '\t');
  for (TableRow row; reader.next(row);) {
    if (std::ranges::any_of(row.cells,
                            [&](auto cell) { return contains(cell, " ") && is_several(cell); })) {
      return true;
    }
  }
  return false;
}

/// Judges by the last rows, which are data whatever comes above them. Commas are tried last,
/// because they may be decimal marks.
char detect_table_delimiter(std::string_view text, std::size_t label_columns) {
  constexpr std::array delimiters{';', '\t', '|', ','};
  const std::size_t sample_start =
      text.size() > 64 * kib ? text.rfind('\n', text.size() - 64 * kib) + 1 : 0;
  const std::string_view sample = text.substr(sample_start);
  // The second pass finds a single column of numbers that is followed by empty cells.
  for (const bool counts_empty_cells : {false, true}) {
    for (const char delimiter : delimiters) {
      TableRowReader reader(sample, 1, delimiter);
      reader.skip_columns(label_columns);
      for (TableRow row; reader.next(row);) {
        if ((counts_empty_cells ? row.width : row.end_column()) > 1 &&
            is_number_cell(row.cells[0])) {
          return delimiter == '\t' && has_spaces_between_numbers(sample) ? ' ' : delimiter;
        }
      }
    }
  }
  return ' ';
}

/// Whether the row is 0, 1, 2 and so on, which is how pandas heads unnamed columns.
bool counts_columns(const TableRow& row) {
  std::uint64_t column = 0;
  return std::ranges::all_of(row.cells,
                             [&](auto cell) { return cell == std::to_string(column++); });
}

/// The first of `rows` at which a column stops counting up from `number`, if any.
std::optional<TableRow> first_row_not_numbered(TableRowReader rows, std::size_t column,
                                               std::uint64_t number) {
  for (TableRow row; rows.next(row); ++number) {
    if (row.at(column) != std::to_string(number)) {
      return row;
    }
  }
  return std::nullopt;
}

/// Finds a cell of a heading that looks like a number with a prefix: "about 1", "$5", "O.5".
std::optional<std::string_view> number_in_heading(const TableRow& heading) {
  const auto is_letter = [](char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; };
  for (const std::string_view cell : heading.cells) {
    const std::size_t before_digits = cell.find_last_not_of("0123456789");
    const bool ends_in_digit = !cell.empty() && before_digits != cell.size() - 1;
    // "x1" and "run_2" are names.
    if (is_number_cell(cell) ||
        (ends_in_digit && (cell.find_first_of(".,") != std::string_view::npos ||
                           std::ranges::none_of(cell, is_letter)))) {
      return cell;
    }
  }
  return std::nullopt;
}

class TableSurvey {
 public:
  TableSurvey(std::string_view name, const TableOptions& options)
      : name_(name), options_(options) {}

  TableLayout run(std::string_view text) {
    open(text);
    skip_headings();
    if (table_.first.cells.empty()) {
      return table_;
    }
    if (!options_.skip_columns && !skip_unheaded_labels()) {
      look_for_row_numbers();
    }
    find_columns();
    look_at_the_top();
    return table_;
  }

 private:
  std::string at(const TableRow& row, std::string_view cause) const {
    return fmt::format("{}:{}: {}", name_, row.line, cause);
  }

  void open(std::string_view text) {
    std::uint64_t line = 1;
    for (; line <= options_.skip_rows.value_or(0) && !text.empty(); ++line) {
      take_line(text);
    }
    std::optional<char> named = options_.delimiter;
    // Excel's way for a file to name its delimiter.
    std::string_view after = text;
    if (const std::string first = to_lower(take_line(after));
        first.starts_with("sep=") && first.size() > 4) {
      named = named.value_or(first[4]);
      text = after;
      ++line;
    }
    const std::size_t labels = options_.skip_columns.value_or(0);
    table_.delimiter = named ? *named : detect_table_delimiter(text, labels);
    if (!named && table_.delimiter == ',' && options_.decimal == ',' && !contains(text, "\"")) {
      table_.delimiter = ' ';
    }
    table_.names_delimiter = named.has_value();
    table_.data = {text, line, table_.delimiter};
    table_.data.skip_columns(labels);
  }

  /// `rest` reads the rows below `row`.
  bool is_heading(const TableRow& row, TableRowReader rest) const {
    TableRow below;
    const bool heads_labelled_rows = !options_.skip_columns && row.first_column == 1 &&
                                     counts_columns(row) && rest.next(below) &&
                                     below.first_column == 0;
    return heads_labelled_rows || !is_data_cell(row.cells[0]);
  }

  void skip_headings() {
    const TableRowReader top = table_.data;
    const TableRow& first = table_.first;
    const TableRow& header = table_.header;
    std::uint64_t headings = 0;
    for (TableRowReader reader = top; reader.next(table_.first) && is_heading(first, reader);) {
      ++headings;
      table_.header = first;
      table_.data = reader;
    }
    if (first.cells.empty() && headings != 0) {
      throw InputError(
          at(header, fmt::format("no row starts with a number; this one starts with '{}'; "
                                 R"(if rows start with labels, give "skip_columns": 1)",
                                 excerpt(header.cells[0]))));
    }
    // A row of data with a damaged first cell must not pass for a heading.
    TableRow row;
    for (TableRowReader reader = top; reader.next(row) && row.line < first.line;) {
      const bool rest_are_numbers =
          row.cells.size() > 1 && !counts_columns(row) &&
          std::all_of(row.cells.begin() + 1, row.cells.end(), is_number_cell);
      const bool follows_a_heading = headings > 1 && row.line == header.line;
      if (rest_are_numbers && (row.cells.size() == first.cells.size() || follows_a_heading)) {
        throw InputError(at(
            row, fmt::format("'{}' is not a number{}", excerpt(row.cells[0]), heading_hint(row))));
      }
    }
  }

  /// pandas and R write row labels in a first column that has no heading.
  bool skip_unheaded_labels() {
    const TableRow& first = table_.first;
    const TableRow& header = table_.header;
    if (header.cells.empty() || header.first_column != first.first_column + 1 ||
        header.end_column() < first.end_column() || header.end_column() > first.width) {
      return false;
    }
    const std::size_t column = first.first_column;
    if (const auto row =
            first_row_not_numbered(table_.data, column, first.cells[0] == "1" ? 1 : 0)) {
      throw InputError(at(*row, "the first column has no heading, so it could be labels or data" +
                                    label_hint(column)));
    }
    table_.data.skip_columns(column + 1);
    return true;
  }

  static std::string label_hint(std::size_t column) {
    return fmt::format(
        R"(; give "skip_columns": {} to leave it out, or "skip_columns": 0 to read it)",
        column + 1);
  }

  /// Reports an ambiguity if the first column could be pandas' row index, in a table where that
  /// column has a heading or there is no header.
  void look_for_row_numbers() {
    TableRowReader rows = table_.data;
    TableRow first;
    rows.next(first);
    if (first.width < first.first_column + 2 ||
        first_row_not_numbered(table_.data, first.first_column, 0)) {
      return;
    }
    // A single row that starts with 0 suggests an index only if its other cells are all floats.
    bool has_others = first.cells.size() > 1;
    std::uint64_t count = 1;
    for (TableRow row; rows.next(row); ++count) {
      has_others = has_others || row.cells.size() > 1;
    }
    const auto is_float = [](std::string_view cell) { return contains(cell, "."); };
    if (has_others &&
        (count > 1 || std::all_of(first.cells.begin() + 1, first.cells.end(), is_float))) {
      table_.ambiguity =
          at(first, "the first column numbers the rows, so it could be pandas' index or data" +
                        label_hint(first.first_column));
    }
  }

  void find_columns() {
    std::size_t width = 0;
    table_.first_column = SIZE_MAX;
    TableRowReader rows = table_.data;
    for (TableRow row; rows.next(row);) {
      table_.first_column = std::min(table_.first_column, row.first_column);
      table_.end_column = std::max(table_.end_column, row.end_column());
      width = std::max(width, row.width);
    }
    // A header, unlike a title, spans the data. A column that it names counts even if empty.
    const TableRow& header = table_.header;
    if (table_.delimiter != ' ' && !header.cells.empty() &&
        header.first_column <= table_.first_column && header.end_column() >= table_.end_column) {
      table_.first_column = header.first_column;
      table_.end_column = std::max(table_.end_column, std::min(header.end_column(), width));
    }
    table_.first_column = std::min(table_.first_column, table_.end_column);
  }

  void look_at_the_top() {
    const TableRow& first = table_.first;
    const TableRow& header = table_.header;
    if (const auto number = number_in_heading(header);
        number && first.cells.size() == 1 && header.line + 1 == first.line) {
      table_.ambiguity = at(header, fmt::format("'{}' could be a heading or a mistyped number{}",
                                                excerpt(*number), heading_hint(header)));
    }
    TableRowReader rows = table_.data;
    TableRow row;
    const bool has_rows_below = rows.next(row) && rows.next(row);
    // A row of column numbers may follow a title, but below a header it must be data.
    const bool has_header = header.cells.size() >= first.cells.size();
    if (!options_.skip_rows && !has_header && has_rows_below && counts_columns(first)) {
      table_.ambiguity =
          at(first,
             fmt::format("this row numbers the columns, so it could be pandas' header or data; "
                         R"(give "skip_rows": {} to leave it out, or "skip_rows": 0 to read it)",
                         first.line));
    }
  }

  std::string_view name_;
  const TableOptions& options_;
  TableLayout table_;
};

}  // namespace

bool is_number_cell(std::string_view cell) {
  const NumberReadings readings = readings_of(cell);
  return readings.with_point || readings.with_comma;
}

bool is_missing_cell(std::string_view cell) {
  return is_among(to_lower(cell), {"", "na", "n/a", "<na>", "null", "none", "#n/a", "-", "?"});
}

std::string heading_hint(const TableRow& row) {
  return fmt::format("; if this line is a heading, give \"skip_rows\": {}", row.line);
}

TableLayout find_table_layout(std::string_view text, std::string_view name,
                              const TableOptions& options) {
  return TableSurvey(name, options).run(text);
}

}  // namespace ptxstep
