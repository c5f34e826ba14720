#include "harness/data/table_rows.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// "#N/A" and "#DIV/0!" are cells that a spreadsheet could not compute, not comments.
bool starts_table_comment(std::string_view text) {
  for (const std::string_view error : {"#N/A", "#DIV/0", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}) {
    if (text.starts_with(error)) {
      return false;
    }
  }
  return text.starts_with('#') || text.starts_with('%') || text.starts_with("//");
}

/// Also trims no-break spaces, which come with text copied from a web page.
std::string_view trim_table_cell(std::string_view cell) {
  constexpr std::string_view no_break_space = "\u00A0";
  for (cell = trim(cell); cell.starts_with(no_break_space);) {
    cell = trim(cell.substr(no_break_space.size()));
  }
  while (cell.ends_with(no_break_space)) {
    cell = trim(cell.substr(0, cell.size() - no_break_space.size()));
  }
  return cell;
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

void TableRowReader::skip_blanks() {
  while (rest_.starts_with(' ') || (rest_.starts_with('\t') && delimiter_ != '\t')) {
    rest_.remove_prefix(1);
  }
}

std::string_view TableRowReader::read_cell() {
  skip_blanks();
  std::size_t quoted_length = 0;
  if (rest_.starts_with('"')) {
    std::size_t close = rest_.find('"', 1);
    while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
      close = rest_.find('"', close + 2);
    }
    quoted_length = close == std::string_view::npos ? 0 : close + 1;
  }
  const auto ends_cell = [&](char c) {
    return c == delimiter_ || c == '\n' || (c == '\t' && delimiter_ == ' ');
  };
  const std::string_view raw(rest_.begin(),
                             std::ranges::find_if(rest_.substr(quoted_length), ends_cell));
  rest_.remove_prefix(raw.size());
  line_ += static_cast<std::uint64_t>(std::ranges::count(raw.substr(0, quoted_length), '\n'));
  const std::string_view cell = trim_table_cell(raw);
  const bool quoted = quoted_length != 0 && cell.size() == quoted_length;
  return quoted ? trim_table_cell(cell.substr(1, cell.size() - 2)) : cell;
}

bool TableRowReader::next_line(TableRow& row) {
  row.cells.clear();
  for (skip_blanks(); starts_table_comment(rest_); skip_blanks()) {
    take_line(rest_);
    ++line_;
  }
  if (rest_.empty()) {
    return false;
  }
  row.line = line_;
  row.first_column = 0;
  row.width = 0;
  for (bool more = rest_[0] != '\n'; more; ++row.width) {
    const std::string_view cell = read_cell();
    if ((cell.empty() && row.cells.empty()) || row.width < skipped_columns_) {
      ++row.first_column;
    } else {
      row.cells.push_back(cell);
    }
    more = !rest_.empty() && rest_[0] != '\n';
    rest_.remove_prefix(more ? 1 : 0);
  }
  take_line(rest_);
  ++line_;
  while (!row.cells.empty() && row.cells.back().empty()) {
    row.cells.pop_back();
  }
  // Trailing blanks do not start another cell.
  if (delimiter_ == ' ' && !row.cells.empty()) {
    row.width = row.end_column();
  }
  return true;
}

bool TableRowReader::next(TableRow& row) {
  while (next_line(row) && row.cells.empty()) {
  }
  return !row.cells.empty();
}

}  // namespace ptxstep
