#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/data/array.hpp"

namespace ptxstep {

constexpr std::uint64_t most_table_bytes = 256 * mib;

/// What a table does not settle by itself. Messages call these by their keys in a spec.
struct TableOptions {
  std::optional<char> delimiter{};  ///< A space stands for any run of blanks.
  std::optional<char> decimal{};    ///< '.' or ','.
  std::uint64_t skip_rows = 0;      ///< Lines at the top.
  bool allow_ragged_rows = false;   ///< For a caller that knows how many elements to expect.
};

/// Reads the numbers of a table row by row, leaving out titles, headers and empty rows. Throws
/// InputError naming the line if a cell is wrong or could be read in two ways.
Array parse_table(std::string_view text, std::string_view name, ElementType type,
                  const TableOptions& options = {});

}  // namespace ptxstep
