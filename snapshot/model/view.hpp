#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.hpp"

namespace ptxstep {

enum class ViewKind { Vector, RowMajor, ColumnMajor, PackedUpper, PackedLower, Csr, Ell };

/// How to read a buffer as a vector or a matrix. Sizes and distances count elements.
struct View {
  ElementType type = ElementType::U8;
  ViewKind kind = ViewKind::Vector;
  std::uint64_t offset = 0;

  std::optional<std::uint64_t> length{};  ///< A vector's length. By default, as many as fit.
  std::int64_t increment = 1;             ///< Never 0. If negative, the last element comes first.

  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  /// The distance from one row (RowMajor), column (ColumnMajor) or slot (Ell) to the next.
  std::uint64_t pitch = 0;

  std::uint64_t width = 0;  ///< Slots in each row of an ELLPACK matrix.
  std::uint64_t base = 0;   ///< What the index buffers count from: 0 or 1.
  std::string row_pointers{};
  std::string column_indices{};
  std::optional<ElementType> index_type{};  ///< By default, each buffer's own type, or else i32.

  bool is_vector() const { return kind == ViewKind::Vector; }
  bool is_packed() const { return kind == ViewKind::PackedUpper || kind == ViewKind::PackedLower; }
  bool is_sparse() const { return kind == ViewKind::Csr || kind == ViewKind::Ell; }
  friend bool operator==(const View&, const View&) = default;
};

/// Throws InputError, quoting the text. BoundView checks later whether the shape is possible.
View parse_view(std::string_view text);

/// The values for settings that a view of an already known matrix may leave out.
struct ViewDefaults {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t width = 0;
  std::string row_pointers;
  std::string column_indices;
};
View parse_view_with_defaults(std::string_view text, const ViewDefaults& defaults);

/// Text that parse_view reads back to the same view.
std::string to_string(const View& view);

/// The whole buffer as a vector.
View plain_view(ElementType type);
bool is_plain(const View& view);

/// The names of the other buffers that a sparse view reads.
std::vector<std::string> index_buffers(const View& view);

}  // namespace ptxstep
