#include "harness/data/table.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/number_marks.hpp"
#include "harness/data/table_rows.hpp"

namespace ptxstep {
namespace {

bool is_number_cell(std::string_view cell) {
  const NumberReadings readings = readings_of(cell);
  return readings.with_point || readings.with_comma;
}

/// A number, a mistyped one or the mark of a missing one: never to be passed over as a heading.
bool is_data_cell(std::string_view cell) {
  static constexpr std::array<std::string_view, 7> missing{"na",   "n/a", "null", "none",
                                                           "#n/a", "-",   "?"};
  const std::size_t digit = cell.find_first_not_of("+-.(");
  return is_number_cell(cell) || std::ranges::count(missing, to_lower(cell)) != 0 ||
         (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'))) ||
         (digit != std::string_view::npos && cell[digit] >= '0' && cell[digit] <= '9');
}

/// Judges by the last rows, which are data whatever comes above them. Commas are tried last,
/// because they may be decimal marks.
char detect_table_delimiter(std::string_view text) {
  constexpr std::array delimiters{';', '\t', '|', ','};
  const std::size_t sample_start =
      text.size() > 64 * kib ? text.rfind('\n', text.size() - 64 * kib) + 1 : 0;
  for (const char delimiter : delimiters) {
    TableRowReader reader(text.substr(sample_start), 1, delimiter);
    for (TableRow row; reader.next(row);) {
      if (row.first_column + row.cells.size() > 1 && is_number_cell(row.cells[0])) {
        return delimiter;
      }
    }
  }
  // One column, whose rows may still end with a delimiter.
  const std::string_view end = trim(text);
  return end.ends_with(';') || end.ends_with(',') ? end.back() : ' ';
}

class TableParser {
 public:
  TableParser(std::string_view text, std::string_view name, ElementType type,
              const TableOptions& options)
      : name_(name), type_(type), options_(options), data_(open(text)) {}

  Array parse() {
    skip_headings();
    check_comma_is_delimiter();
    const char decimal = options_.decimal ? *options_.decimal : detect_decimal();

    ArrayBuilder builder(type_);
    std::uint64_t rows = 0;
    bool ragged = false;
    TableRowReader reader = data_;
    for (TableRow row; reader.next(row); ++rows) {
      for (std::size_t i = label_columns_; i < row.cells.size(); ++i) {
        read_cell(row, i, decimal, builder.append());
      }
      ragged |= row.cells.size() != first_.cells.size();
      if (row.first_column != first_.first_column || (ragged && !options_.allow_ragged_rows)) {
        fail(row,
             fmt::format("this row fills columns {} to {}, but line {} fills {} to {}; if "
                         "rows of different lengths are meant, give \"count\"",
                         row.first_column + 1, row.first_column + row.cells.size(), first_.line,
                         first_.first_column + 1, first_.first_column + first_.cells.size()));
      }
    }
    Array array = builder.finish();
    if (!ragged && rows != 0) {
      array.shape = {rows, first_.cells.size() - label_columns_};
    }
    return array;
  }

 private:
  [[noreturn]] void fail(const TableRow& row, std::string_view cause) const {
    throw InputError("{}:{}: {}", name_, row.line, cause);
  }

  TableRowReader open(std::string_view text) {
    std::uint64_t line = 1;
    for (; line <= options_.skip_rows && !text.empty(); ++line) {
      take_line(text);
    }
    // Excel's way for a file to name its delimiter.
    std::string_view after = text;
    if (const std::string first = to_lower(take_line(after));
        first.starts_with("sep=") && first.size() > 4) {
      options_.delimiter = options_.delimiter.value_or(first[4]);
      text = after;
      ++line;
    }
    delimiter_ = options_.delimiter.value_or(detect_table_delimiter(text));
    if (!options_.delimiter && delimiter_ == ',' && options_.decimal == ',' &&
        !contains(text, "\"")) {
      delimiter_ = ' ';
    }
    return {text, line, delimiter_};
  }

  /// Moves `data_` to the first row that starts with data.
  void skip_headings() {
    std::vector<TableRow> headings_with_numbers;
    TableRowReader reader = data_;
    while (reader.next(first_) && !is_data_cell(first_.cells[0])) {
      if (std::ranges::any_of(first_.cells, is_number_cell)) {
        headings_with_numbers.push_back(first_);
      }
      header_ = first_;
      data_ = reader;
    }
    if (first_.cells.empty() && !header_.cells.empty()) {
      fail(header_, fmt::format("no row starts with a number; this one starts with '{}'",
                                excerpt(header_.cells[0])));
    }
    for (const TableRow& row : headings_with_numbers) {
      if (row.cells.size() == first_.cells.size() &&
          std::all_of(row.cells.begin() + 1, row.cells.end(), is_number_cell)) {
        fail(row, fmt::format("'{}' is not a number; if this line is a heading, give "
                              "\"skip_rows\": {}",
                              excerpt(row.cells[0]), row.line));
      }
    }
    // pandas and R write row labels in a first column that has no heading.
    if (!header_.cells.empty() && header_.first_column == first_.first_column + 1 &&
        header_.cells.size() + 1 == first_.cells.size() && delimiter_ != ' ') {
      check_first_column_counts_rows();
      label_columns_ = 1;
    }
  }

  void check_first_column_counts_rows() const {
    std::uint64_t expected = first_.cells[0] == "1" ? 1 : 0;
    TableRowReader reader = data_;
    for (TableRow row; reader.next(row); ++expected) {
      if (parse_unsigned(row.cells[0]) != expected) {
        fail(row,
             fmt::format("the first column has no heading, so it could be labels or data; remove "
                         "it, or give \"skip_rows\": {} to read it",
                         header_.line));
      }
    }
  }

  /// Rows such as "1,5" are two integers or one number with a decimal comma.
  void check_comma_is_delimiter() const {
    if (delimiter_ != ',' || options_.delimiter || options_.decimal || is_integer(type_) ||
        header_.cells.size() == 2) {
      return;
    }
    const auto is_digits = [](std::string_view text) {
      return text.find_first_not_of("0123456789") == std::string_view::npos;
    };
    std::optional<TableRow> example;
    TableRowReader reader = data_;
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

  /// The first cell that reads one way only decides for the whole table.
  char detect_decimal() const {
    const char usual = delimiter_ == ';' ? ',' : '.';
    std::optional<std::pair<TableRow, std::string_view>> doubtful;
    TableRowReader reader = data_;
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

  void read_cell(const TableRow& row, std::size_t i, char decimal, MutableByteSpan out) const {
    const std::string_view cell = row.cells[i];
    try {
      if (cell.empty()) {
        throw InputError("the cell is empty");
      }
      const auto text = plain_number(cell, decimal);
      if (!text) {
        throw InputError("'{}' is not a number in a table whose decimal mark is '{}'",
                         excerpt(cell), decimal);
      }
      parse_element(type_, *text, out);
    } catch (const InputError& error) {
      const bool could_be_title = row.line == first_.line && !is_number_cell(cell);
      fail(row, fmt::format("column {}: {}{}", row.first_column + i + 1, error.what(),
                            could_be_title ? fmt::format("; if this line is a heading, give "
                                                         "\"skip_rows\": {}",
                                                         row.line)
                                           : ""));
    }
  }

  std::string_view name_;
  ElementType type_;
  TableOptions options_;
  char delimiter_ = ' ';
  TableRowReader data_;
  TableRow header_;  ///< The last heading above the data.
  TableRow first_;   ///< The first row of data.
  std::size_t label_columns_ = 0;
};

}  // namespace

Array parse_table(std::string_view text, std::string_view name, ElementType type,
                  const TableOptions& options) {
  return TableParser(text, name, type, options).parse();
}

}  // namespace ptxstep
