#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "harness/data/sparse_matrix.hpp"

namespace ptxstep {

constexpr std::uint64_t max_matrix_market_bytes = gib;

/// Whether the file starts with the format's banner, whatever it is called.
bool has_matrix_market_banner(const fs::path& path);

/// Reads a matrix in the coordinate or the array format, as scipy.io.mmread does: the half that a
/// symmetry leaves out is filled in, and repeated entries are added. Without `type`, the elements
/// are f64, i64 or c128. Throws InputError naming the line.
SparseMatrix parse_matrix_market(std::string_view text, std::string_view name,
                                 std::optional<ElementType> type);

}  // namespace ptxstep
