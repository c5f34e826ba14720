#include "harness/data/table.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/number_marks.hpp"
#include "harness/data/table_layout.hpp"

namespace ptxstep {
namespace {

class TableParser {
 public:
  TableParser(std::string_view text, std::string_view name, ElementType type,
              const TableOptions& options)
      : name_(name),
        type_(type),
        options_(options),
        table_(find_table_layout(text, name, options)),
        builder_(type) {}

  Array parse() {
    check_comma_is_delimiter();
    check_commas_group_no_digits();
    decimal_ = options_.decimal ? *options_.decimal : detect_decimal();
    note_ambiguity(table_.ambiguity);

    // Blank lines count only between the rows of a single column, where a spreadsheet writes one
    // for an empty cell.
    std::vector<TableRow> blank_lines;
    TableRowReader reader = table_.data;
    for (TableRow row; reader.next_line(row);) {
      if (row.width != 0) {
        for (const TableRow& blank : std::exchange(blank_lines, {})) {
          read_empty_row(blank);
        }
        row.cells.empty() ? read_empty_row(row) : read_row(row);
      } else if (columns() == 1 && rows_ != 0 && (blank_lines.empty() || fills_empty_cells())) {
        blank_lines.push_back(row);
      }
    }
    Array array = builder_.finish();
    if (!ambiguity_.empty() && array.shape.front() != options_.count) {
      throw InputError(ambiguity_);
    }
    if (!is_ragged_ && rows_ != 0) {
      array.shape = {rows_, columns()};
    }
    return array;
  }

 private:
  [[noreturn]] void fail(const TableRow& row, std::string_view cause) const {
    throw InputError("{}:{}: {}", name_, row.line, cause);
  }

  std::size_t columns() const { return table_.end_column - table_.first_column; }
  bool fills_empty_cells() const { return options_.missing && options_.missing != skip_empty_rows; }

  std::string missing_hint() const {
    return fmt::format(R"(give "missing": {})", is_integer(type_) ? "0" : R"("nan")");
  }

  /// Keeps the first ambiguity. The two readings differ in their number of elements, so a "count"
  /// that matches resolves it.
  void note_ambiguity(const std::string& message) {
    if (ambiguity_.empty()) {
      ambiguity_ = message;
    }
  }

  void read_empty_row(const TableRow& row) {
    if (fills_empty_cells()) {
      read_cells(row, std::max(table_.end_column, table_.first_column + 1));
    } else if (!options_.missing && ambiguity_.empty()) {
      note_ambiguity(fmt::format(
          "{}:{}: this row is empty, as pandas and spreadsheets write missing values; {} to read "
          R"(it so, or "missing": "{}" to leave it out)",
          name_, row.line, missing_hint(), skip_empty_rows));
    }
  }

  void read_row(const TableRow& row) {
    // With a count, a short row may also end in a delimiter, as the lines of a C array do.
    const std::size_t end = options_.count && !fills_empty_cells()
                                ? row.end_column()
                                : std::min(row.width, table_.end_column);
    if (end != table_.end_column && !options_.count) {
      fail(row, fmt::format("this row fills columns {} to {}, but another reaches column {}; if "
                            "rows of different lengths are meant, give \"count\"",
                            row.first_column + 1, row.end_column(), table_.end_column));
    }
    is_ragged_ = is_ragged_ || end != table_.end_column;
    read_cells(row, end);
  }

  void read_cells(const TableRow& row, std::size_t end) {
    for (std::size_t column = table_.first_column; column < end; ++column) {
      read_cell(row, column, builder_.append());
    }
    ++rows_;
  }

  /// Rows such as "1,5" are two integers or one number with a decimal comma.
  void check_comma_is_delimiter() const {
    // "Length, mm" may be the heading of one column.
    const bool two_headings =
        table_.header.cells.size() == 2 && *(table_.header.cells[1].begin() - 1) != ' ';
    if (table_.delimiter != ',' || table_.names_delimiter || options_.decimal ||
        is_integer(type_) || two_headings) {
      return;
    }
    const auto is_digits = [](std::string_view text) {
      return text.find_first_not_of("0123456789") == std::string_view::npos;
    };
    std::optional<TableRow> example;
    TableRowReader reader = table_.data;
    for (TableRow row; reader.next(row);) {
      const auto& cells = row.cells;
      if (cells.size() > 2 || !is_digits(cells[0].substr(cells[0].starts_with('-') ? 1 : 0))) {
        return;
      }
      if (cells.size() == 2) {
        const bool touching = cells[0].end() + 1 == cells[1].begin();
        if (!touching || !is_digits(cells[1].substr(0, 1)) || contains(cells[1], ".")) {
          return;
        }
        example = example.value_or(row);
      }
    }
    if (example) {
      fail(*example, fmt::format("'{},{}' could be two numbers or one with a decimal comma; give "
                                 "\"delimiter\": \",\" or \"decimal\": \",\"",
                                 excerpt(example->cells[0]), excerpt(example->cells[1])));
    }
  }

  /// Nobody writes zero as "000", so rows such as "12,000" may well be one number each.
  void check_commas_group_no_digits() const {
    if (table_.delimiter != ',' || table_.names_delimiter || table_.header.cells.size() > 1) {
      return;
    }
    std::optional<TableRow> example;
    TableRowReader reader = table_.data;
    for (TableRow row; reader.next(row);) {
      if (!readings_of(join({row.cells.begin(), row.cells.end()}, ",")).with_point) {
        return;
      }
      const auto is_padded = [](std::string_view cell) { return cell.starts_with('0'); };
      if (!example && std::any_of(row.cells.begin() + 1, row.cells.end(), is_padded)) {
        example = row;
      }
    }
    if (example) {
      fail(*example, R"(its commas could set cells apart or group thousands; give "delimiter": )"
                     R"(",", or else "delimiter": " " and "decimal": ".")");
    }
  }

  /// The first cell that is valid with only one decimal mark decides for the whole table.
  char detect_decimal() const {
    const char usual = table_.delimiter == ';' ? ',' : '.';
    std::optional<std::pair<TableRow, std::string_view>> doubtful;
    TableRowReader reader = table_.data;
    for (TableRow row; reader.next(row);) {
      for (const std::string_view cell : row.cells) {
        if (cell.find_first_of(".,") == std::string_view::npos) {
          continue;
        }
        const NumberReadings readings = readings_of(cell);
        if (readings.with_point != readings.with_comma) {
          return readings.with_point ? '.' : ',';
        }
        if (readings.with_point && !doubtful && cell.find(usual) == std::string_view::npos) {
          doubtful = {row, cell};
        }
      }
    }
    if (doubtful) {
      fail(doubtful->first,
           fmt::format("the mark in '{}' could be decimal or could group thousands; give "
                       "\"decimal\": \".\" or \",\"",
                       excerpt(doubtful->second)));
    }
    return usual;
  }

  void read_cell(const TableRow& row, std::size_t column, MutableByteSpan out) const {
    const std::string_view cell = row.at(column);
    try {
      if (fills_empty_cells() && is_missing_cell(cell)) {
        parse_element(type_, *options_.missing, out);
        return;
      }
      if (cell.empty()) {
        throw InputError("the cell is empty");
      }
      const auto text = plain_number(cell, decimal_);
      if (!text) {
        throw InputError("'{}' is not a number in a table whose decimal mark is '{}'",
                         excerpt(cell), decimal_);
      }
      parse_element(type_, *text, out);
    } catch (const InputError& error) {
      const bool could_be_heading = row.line == table_.first.line && !is_number_cell(cell);
      fail(row, fmt::format("column {}: {}{}{}", column + 1, error.what(),
                            is_missing_cell(cell) ? "; for a missing value, " + missing_hint() : "",
                            could_be_heading ? heading_hint(row) : ""));
    }
  }

  std::string_view name_;
  ElementType type_;
  const TableOptions& options_;
  TableLayout table_;
  char decimal_ = '.';
  ArrayBuilder builder_;
  std::uint64_t rows_ = 0;
  bool is_ragged_ = false;
  std::string ambiguity_;
};

}  // namespace

Array parse_table(std::string_view text, std::string_view name, ElementType type,
                  const TableOptions& options) {
  return TableParser(text, name, type, options).parse();
}

}  // namespace ptxstep
