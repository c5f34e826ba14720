#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/data/array.hpp"

namespace ptxstep {

constexpr std::uint64_t max_table_bytes = 256 * mib;

/// Settings that cannot always be inferred from a table. Messages name them by their spec keys.
struct TableOptions {
  std::optional<char> delimiter{};              ///< A space stands for any run of blanks.
  std::optional<char> decimal{};                ///< '.' or ','.
  std::optional<std::uint64_t> skip_rows{};     ///< Lines at the top.
  std::optional<std::uint64_t> skip_columns{};  ///< Cells at the start of each row.
  /// The value of an empty cell, or `skip_empty_rows`.
  std::optional<std::string> missing{};
  /// The expected number of elements. Cells that could be labels or data are read as data if that
  /// gives this count.
  std::optional<std::uint64_t> count{};
};

constexpr std::string_view skip_empty_rows = "skip";

/// Reads the numbers of a table row by row, leaving out titles and headers. Throws InputError
/// naming the line if a cell is wrong or could be read in two ways.
Array parse_table(std::string_view text, std::string_view name, ElementType type,
                  const TableOptions& options = {});

}  // namespace ptxstep
