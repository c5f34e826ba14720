#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "snapshot/model/launch.hpp"
#include "snapshot/model/view.hpp"

namespace ptxstep {

using BufferLookup = std::function<std::optional<Buffer>(std::string_view name)>;

/// Evenly spaced elements that a view shows. Indices count elements from the buffer's start.
struct ElementRun {
  std::uint64_t index = 0;
  std::uint64_t count = 0;
  std::uint64_t stride = 1;
  std::uint64_t row = 0;       ///< Of the first element.
  std::uint64_t row_step = 0;  ///< 0 along a row, 1 down a column.

  void skip(std::uint64_t elements) {
    index += elements * stride;
    row += elements * row_step;
    count -= elements;
  }
};

/// A place in a matrix, from 0. A vector is one column.
struct Coordinates {
  std::uint64_t row = 0;
  std::uint64_t column = 0;
};

struct SparseEntry {
  std::uint64_t row = 0;
  std::uint64_t column = 0;
  std::uint64_t index = 0;
};

/// A sparse view's row pointers or column indices.
struct IndexBuffer {
  ElementType type = ElementType::I32;
  Blob contents;
};

/// A view that has been checked against a buffer's contents. It can be shared between threads.
class BoundView {
 public:
  /// Throws InputError naming the buffer, the view and the cause if the shape is impossible.
  BoundView(View view, std::string buffer_name, Blob contents, const BufferLookup& lookup);

  const View& view() const { return view_; }
  const std::string& buffer_name() const { return buffer_name_; }
  const Blob& contents() const { return contents_; }
  std::uint64_t rows() const { return rows_; }
  std::uint64_t columns() const { return view_.is_vector() ? 1 : view_.columns; }
  /// How many stored elements the view shows. Padding is not counted.
  std::uint64_t element_count() const { return element_count_; }
  /// No element that the view shows is at or beyond this index.
  std::uint64_t end_index() const { return end_index_; }
  /// The same view of other contents of the same size, without checking the indices again.
  BoundView over(Blob contents) const;

  /// Visits the elements of rows [first_row, end_row) by rising index. Here alone, a vector's rows
  /// are numbered in the order of memory, whatever the sign of its increment.
  void for_each_run(std::uint64_t first_row, std::uint64_t end_row,
                    const std::function<void(const ElementRun&)>& visit) const;
  /// Visits a sparse view's entries row by row, as they are stored within each.
  void for_each_entry(const std::function<void(const SparseEntry&)>& visit) const;
  /// Visits a sparse view's entries by rising index.
  void for_each_stored_entry(const std::function<void(const SparseEntry&)>& visit) const;

  /// Where a view that is not sparse stores an element. Empty outside a packed triangle.
  std::optional<std::uint64_t> index_of(Coordinates place) const;
  /// The place of an element that the view shows.
  Coordinates locate(std::uint64_t index) const;

 private:
  std::uint64_t capacity() const { return contents_.size() / size_of(view_.type); }
  void claim_span(std::uint64_t span);
  void bind_vector();
  void bind_dense();
  void bind_packed();
  void bind_csr(const BufferLookup& lookup);
  void bind_ell(const BufferLookup& lookup);
  void for_each_column_run(std::uint64_t first_row, std::uint64_t end_row,
                           const std::function<void(const ElementRun&)>& visit) const;
  void for_each_ell_run(std::uint64_t first_row, std::uint64_t end_row,
                        const std::function<void(const ElementRun&)>& visit) const;

  View view_;
  std::string buffer_name_;
  Blob contents_;
  std::uint64_t rows_ = 0;
  std::uint64_t element_count_ = 0;
  std::uint64_t end_index_ = 0;
  IndexBuffer row_pointers_;
  IndexBuffer column_indices_;
};

/// A vector's greatest magnitude, or a matrix's greatest row sum of magnitudes. NaN propagates.
double infinity_norm(const BoundView& view);

}  // namespace ptxstep
