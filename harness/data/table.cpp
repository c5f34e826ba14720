#include "harness/data/table.hpp"

#include <algorithm>
#include <array>
#include <cctype>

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
  const bool full_width_digit = cell >= "\uFF10" && cell < "\uFF1A";
  return is_number_cell(cell) || full_width_digit ||
         std::ranges::count(missing, to_lower(cell)) != 0 ||
         (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'))) ||
         (digit != std::string_view::npos && cell[digit] >= '0' && cell[digit] <= '9');
}

/// Whether a table with tabs also has cells that only spaces set apart.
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
char detect_table_delimiter(std::string_view text) {
  constexpr std::array delimiters{';', '\t', '|', ','};
  const std::size_t sample_start =
      text.size() > 64 * kib ? text.rfind('\n', text.size() - 64 * kib) + 1 : 0;
  const std::string_view sample = text.substr(sample_start);
  for (const char delimiter : delimiters) {
    TableRowReader reader(sample, 1, delimiter);
    for (TableRow row; reader.next(row);) {
      if (row.first_column + row.cells.size() > 1 && is_number_cell(row.cells[0])) {
        return delimiter == '\t' && has_spaces_between_numbers(sample) ? ' ' : delimiter;
      }
    }
  }
  // One column, whose rows may still end with a delimiter.
  const std::string_view end = trim(text);
  return end.ends_with(';') || end.ends_with(',') ? end.back() : ' ';
}

/// As pandas heads columns that have no names.
bool counts_columns(const TableRow& row) {
  std::uint64_t column = 0;
  return std::ranges::all_of(row.cells,
                             [&](auto cell) { return parse_unsigned(cell) == column++; });
}

/// The cell that makes a heading look like a value with something before it: "about 1", "$5",
/// "O.5".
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

std::string heading_hint(const TableRow& row) {
  return fmt::format("; if this line is a heading, give \"skip_rows\": {}", row.line);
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
    array.warning = doubt_about_the_top(rows);
    if (!ragged && rows != 0) {
      array.shape = {rows, first_.cells.size() - label_columns_};
    }
    return array;
  }

 private:
  [[noreturn]] void fail(const TableRow& row, std::string_view cause) const {
    throw InputError("{}:{}: {}", name_, row.line, cause);
  }

  /// What stands first was read in the likelier of two ways, and nothing in the spec confirms it.
  std::string doubt_about_the_top(std::uint64_t rows) const {
    if (options_.allow_ragged_rows || options_.skip_rows != 0) {
      return {};
    }
    const auto& heading = header_.cells;
    if (const auto number = number_in_heading(header_);
        number && first_.cells.size() == 1 && header_.line + 1 == first_.line) {
      return fmt::format("{}:{}: this line holds a number, '{}', but was left out as a heading",
                         name_, header_.line, excerpt(*number));
    }
    if (heading.empty() && rows > 1 && !is_integer(type_) && first_.cells.size() > 1 &&
        counts_columns(first_)) {
      return fmt::format("{}:{}: this row numbers the columns, but was read as data{}", name_,
                         first_.line, heading_hint(first_));
    }
    return {};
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

  /// `rest` reads the rows below it.
  static bool is_heading(const TableRow& row, TableRowReader rest) {
    TableRow below;
    const bool heads_labelled_rows =
        row.first_column == 1 && counts_columns(row) && rest.next(below) && below.first_column == 0;
    return heads_labelled_rows || !is_data_cell(row.cells[0]);
  }

  /// Moves `data_` to the first row that starts with data.
  void skip_headings() {
    const TableRowReader top = data_;
    std::uint64_t headings = 0;
    for (TableRowReader reader = top; reader.next(first_) && is_heading(first_, reader);) {
      ++headings;
      header_ = first_;
      data_ = reader;
    }
    if (first_.cells.empty() && headings != 0) {
      fail(header_, fmt::format("no row starts with a number; this one starts with '{}'",
                                excerpt(header_.cells[0])));
    }
    // A row of data with a damaged first cell must not pass for a heading.
    TableRow row;
    for (TableRowReader reader = top; reader.next(row) && row.line < first_.line;) {
      const bool rest_are_numbers =
          row.cells.size() > 1 && !counts_columns(row) &&
          std::all_of(row.cells.begin() + 1, row.cells.end(), is_number_cell);
      const bool follows_a_heading = headings > 1 && row.line == header_.line;
      if (rest_are_numbers && (row.cells.size() == first_.cells.size() || follows_a_heading)) {
        fail(row, fmt::format("'{}' is not a number{}", excerpt(row.cells[0]), heading_hint(row)));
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
    // "Length, mm" may be the heading of one column.
    const bool two_headings = header_.cells.size() == 2 && *(header_.cells[1].begin() - 1) != ' ';
    if (delimiter_ != ',' || options_.delimiter || options_.decimal || is_integer(type_) ||
        two_headings) {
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
      const bool could_be_heading =
          row.line == first_.line && !cell.empty() && !is_number_cell(cell);
      fail(row, fmt::format("column {}: {}{}", row.first_column + i + 1, error.what(),
                            could_be_heading ? heading_hint(row) : ""));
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
