#include "replay/views/bound_view.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/text.hpp"
#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

std::uint64_t index_count(const IndexBuffer& buffer) {
  return buffer.contents.size() / size_of(buffer.type);
}

class IndexReader {
 public:
  explicit IndexReader(const IndexBuffer& buffer) : type_(buffer.type), reader_(buffer.contents) {}

  /// A negative index is returned as a huge value, so one bounds test rejects both.
  std::uint64_t operator[](std::uint64_t position) { return decode_integer(type_, at(position)); }
  std::string text(std::uint64_t position) { return format_element(type_, at(position)); }

  /// An ELLPACK slot is empty if its column is -1, or 0 where columns count from 1.
  bool is_padding(std::uint64_t position, std::uint64_t base) {
    const ByteSpan bytes = at(position);
    return std::ranges::all_of(bytes, [](std::byte b) { return b == std::byte{0xFF}; }) ||
           (base == 1 && is_all_zero(bytes));
  }

 private:
  ByteSpan at(std::uint64_t position) {
    const std::uint64_t offset = position * size_of(type_);
    return reader_.page(offset / page_size).subspan(offset % page_size, size_of(type_));
  }

  ElementType type_;
  BlobReader reader_;
};

IndexBuffer find_index_buffer(const View& view, const std::string& name, std::uint64_t needed,
                              const BufferLookup& lookup) {
  const std::optional<Buffer> buffer = lookup ? lookup(name) : std::nullopt;
  if (!buffer) {
    throw InputError("there is no index buffer named '{}'", excerpt(name));
  }
  IndexBuffer indices{.type = view.index_type.value_or(buffer->type.value_or(ElementType::I32)),
                      .contents = buffer->contents};
  if (!is_integer(indices.type)) {
    throw InputError("the index buffer '{}' holds {}, not integers", excerpt(name),
                     to_string(indices.type));
  }
  if (index_count(indices) < needed) {
    throw InputError("it needs {} of {} in '{}', which holds {}", counted(needed, "element"),
                     to_string(indices.type), excerpt(name), index_count(indices));
  }
  return indices;
}

void check_column_index(const View& view, IndexReader& columns, std::uint64_t position) {
  if (columns[position] - view.base >= view.columns) {
    throw InputError("the column index {}[{}] is {}, but there are {}, counted from {}",
                     excerpt(view.column_indices), position, columns.text(position),
                     counted(view.columns, "column"), view.base);
  }
}

/// Counts the elements from the start of the first row or column to the end of the last.
std::uint64_t span_of_lines(std::uint64_t lines, std::uint64_t pitch, std::uint64_t line_length) {
  if (lines == 0 || line_length == 0) {
    return 0;
  }
  const __uint128_t span = __uint128_t{lines - 1} * pitch + line_length;
  if (span > std::numeric_limits<std::int64_t>::max()) {
    throw InputError("its size overflows 64 bits");
  }
  return static_cast<std::uint64_t>(span);
}

/// Where a packed triangle's column starts, counted from the triangle's start.
std::uint64_t packed_column_start(const View& view, std::uint64_t column) {
  const std::uint64_t twice_mean_length =
      view.kind == ViewKind::PackedUpper ? column + 1 : 2 * view.rows - column + 1;
  return static_cast<std::uint64_t>(__uint128_t{column} * twice_mean_length / 2);
}

/// The last of `count` lines that starts at or before `position`.
template <typename StartOf>
std::uint64_t line_holding(std::uint64_t position, std::uint64_t count, const StartOf& start_of) {
  std::uint64_t low = 0;
  for (std::uint64_t high = count; high - low > 1;) {
    const std::uint64_t middle = low + (high - low) / 2;
    (start_of(middle) <= position ? low : high) = middle;
  }
  return low;
}

std::uint64_t vector_stride(const View& view) {
  return static_cast<std::uint64_t>(std::abs(view.increment));
}

}  // namespace

BoundView::BoundView(View view, std::string buffer_name, Blob contents, const BufferLookup& lookup)
    : view_(std::move(view)),
      buffer_name_(std::move(buffer_name)),
      contents_(std::move(contents)),
      rows_(view_.rows) {
  try {
    if (view_.is_vector()) {
      bind_vector();
    } else if (view_.is_packed()) {
      bind_packed();
    } else if (view_.kind == ViewKind::Csr) {
      bind_csr(lookup);
    } else if (view_.kind == ViewKind::Ell) {
      bind_ell(lookup);
    } else {
      bind_dense();
    }
  } catch (const InputError& error) {
    throw InputError("buffer '{}' as {}: {}", excerpt(buffer_name_), printable(to_string(view_)),
                     error.what());
  }
}

BoundView BoundView::over(Blob contents) const {
  if (contents.size() != contents_.size()) {
    throw InternalError("a view of {} bytes cannot move to {}", contents_.size(), contents.size());
  }
  BoundView moved = *this;
  moved.contents_ = std::move(contents);
  return moved;
}

void BoundView::claim_span(std::uint64_t span) {
  if (!fits_within(view_.offset, span, capacity())) {
    throw InputError("it reaches past the buffer: it needs {}, and the buffer holds {}",
                     counted(view_.offset + span, "element"), capacity());
  }
  end_index_ = view_.offset + span;
}

void BoundView::bind_vector() {
  const std::uint64_t available = capacity() - std::min(view_.offset, capacity());
  rows_ = view_.length.value_or(divide_up(available, vector_stride(view_)));
  claim_span(span_of_lines(rows_, vector_stride(view_), 1));
  element_count_ = rows_;
}

void BoundView::bind_dense() {
  const bool by_rows = view_.kind == ViewKind::RowMajor;
  const std::uint64_t line_length = by_rows ? view_.columns : view_.rows;
  if (view_.pitch < line_length) {
    throw InputError("{}={} is below the {} count, {}", by_rows ? "pitch" : "ld", view_.pitch,
                     by_rows ? "column" : "row", line_length);
  }
  claim_span(span_of_lines(by_rows ? view_.rows : view_.columns, view_.pitch, line_length));
  element_count_ = view_.rows * view_.columns;
}

void BoundView::bind_packed() {
  element_count_ = span_of_lines(rows_, rows_ + 1, rows_ + 1) / 2;
  claim_span(element_count_);
}

void BoundView::bind_csr(const BufferLookup& lookup) {
  row_pointers_ = find_index_buffer(view_, view_.row_pointers, rows_ + 1, lookup);
  IndexReader starts(row_pointers_);
  const std::string name = excerpt(view_.row_pointers);
  if (starts[0] != view_.base) {
    throw InputError("the row pointer {}[0] is {}, but base={}", name, starts.text(0), view_.base);
  }
  for (std::uint64_t row = 1; row <= rows_; ++row) {
    if (starts[row] < starts[row - 1] || static_cast<std::int64_t>(starts[row]) < 0) {
      throw InputError("the row pointer {}[{}] is {}, after {}; row pointers must not decrease",
                       name, row, starts.text(row), starts.text(row - 1));
    }
  }
  element_count_ = starts[rows_] - view_.base;
  claim_span(element_count_);
  column_indices_ = find_index_buffer(view_, view_.column_indices, element_count_, lookup);
  IndexReader columns(column_indices_);
  for (std::uint64_t position = 0; position < element_count_; ++position) {
    check_column_index(view_, columns, position);
  }
}

void BoundView::bind_ell(const BufferLookup& lookup) {
  if (view_.pitch < rows_) {
    throw InputError("pitch={} is below the row count, {}", view_.pitch, rows_);
  }
  const std::uint64_t span = span_of_lines(view_.width, view_.pitch, rows_);
  claim_span(span);
  column_indices_ = find_index_buffer(view_, view_.column_indices, span, lookup);
  if (span == 0) {
    return;
  }
  IndexReader columns(column_indices_);
  for_each_ell_run(0, rows_, [&](const ElementRun& run) {
    for (std::uint64_t i = 0; i < run.count; ++i) {
      check_column_index(view_, columns, run.index - view_.offset + i);
    }
    element_count_ += run.count;
  });
}

void BoundView::for_each_ell_run(std::uint64_t first_row, std::uint64_t end_row,
                                 const std::function<void(const ElementRun&)>& visit) const {
  IndexReader columns(column_indices_);
  for (std::uint64_t slot = 0; slot < view_.width; ++slot) {
    const std::uint64_t slot_start = slot * view_.pitch;
    for (std::uint64_t row = first_row; row < end_row; ++row) {
      const std::uint64_t first = row;
      while (row < end_row && !columns.is_padding(slot_start + row, view_.base)) {
        ++row;
      }
      if (row != first) {
        visit({.index = view_.offset + slot_start + first,
               .count = row - first,
               .row = first,
               .row_step = 1});
      }
    }
  }
}

void BoundView::for_each_run(std::uint64_t first_row, std::uint64_t end_row,
                             const std::function<void(const ElementRun&)>& visit) const {
  if (element_count_ == 0 || first_row >= end_row) {
    return;
  }
  if (view_.is_vector()) {
    visit({.index = view_.offset + first_row * vector_stride(view_),
           .count = end_row - first_row,
           .stride = vector_stride(view_),
           .row = first_row,
           .row_step = 1});
  } else if (view_.kind == ViewKind::RowMajor) {
    for (std::uint64_t row = first_row; row < end_row; ++row) {
      visit({.index = *index_of({row, 0}), .count = view_.columns, .row = row});
    }
  } else if (view_.kind == ViewKind::Csr) {
    IndexReader starts(row_pointers_);
    for (std::uint64_t row = first_row; row < end_row; ++row) {
      if (const std::uint64_t count = starts[row + 1] - starts[row]; count != 0) {
        visit({.index = view_.offset + starts[row] - view_.base, .count = count, .row = row});
      }
    }
  } else if (view_.kind == ViewKind::Ell) {
    for_each_ell_run(first_row, end_row, visit);
  } else {
    for_each_column_run(first_row, end_row, visit);
  }
}

void BoundView::for_each_column_run(std::uint64_t first_row, std::uint64_t end_row,
                                    const std::function<void(const ElementRun&)>& visit) const {
  for (std::uint64_t column = 0; column < view_.columns; ++column) {
    const std::uint64_t first =
        view_.kind == ViewKind::PackedLower ? std::max(first_row, column) : first_row;
    const std::uint64_t end =
        view_.kind == ViewKind::PackedUpper ? std::min(end_row, column + 1) : end_row;
    if (first < end) {
      visit(
          {.index = *index_of({first, column}), .count = end - first, .row = first, .row_step = 1});
    }
  }
}

void BoundView::for_each_stored_entry(const std::function<void(const SparseEntry&)>& visit) const {
  IndexReader columns(column_indices_);
  for_each_run(0, rows_, [&](ElementRun run) {
    for (; run.count != 0; run.skip(1)) {
      visit({run.row, columns[run.index - view_.offset] - view_.base, run.index});
    }
  });
}

void BoundView::for_each_entry(const std::function<void(const SparseEntry&)>& visit) const {
  if (view_.kind == ViewKind::Csr || element_count_ == 0) {
    for_each_stored_entry(visit);
    return;
  }
  IndexReader columns(column_indices_);
  for (std::uint64_t row = 0; row < rows_; ++row) {
    for (std::uint64_t slot = 0; slot < view_.width; ++slot) {
      const std::uint64_t position = slot * view_.pitch + row;
      if (!columns.is_padding(position, view_.base)) {
        visit({row, columns[position] - view_.base, view_.offset + position});
      }
    }
  }
}

std::optional<std::uint64_t> BoundView::index_of(Coordinates place) const {
  const auto [row, column] = place;
  switch (view_.kind) {
    case ViewKind::Vector:
      return view_.offset + (view_.increment < 0 ? rows_ - 1 - row : row) * vector_stride(view_);
    case ViewKind::RowMajor:
      return view_.offset + row * view_.pitch + column;
    case ViewKind::ColumnMajor:
      return view_.offset + column * view_.pitch + row;
    case ViewKind::PackedUpper:
      return row > column ? std::nullopt
                          : std::optional(view_.offset + packed_column_start(view_, column) + row);
    case ViewKind::PackedLower:
      return row < column
                 ? std::nullopt
                 : std::optional(view_.offset + packed_column_start(view_, column) + row - column);
    default:
      throw InternalError("a sparse view is read by its entries");
  }
}

Coordinates BoundView::locate(std::uint64_t index) const {
  const std::uint64_t position = index - view_.offset;
  if (view_.is_vector()) {
    const std::uint64_t step = position / vector_stride(view_);
    return {.row = view_.increment < 0 ? rows_ - 1 - step : step};
  }
  if (view_.is_packed()) {
    const auto start_of = [&](std::uint64_t line) { return packed_column_start(view_, line); };
    const std::uint64_t column = line_holding(position, view_.columns, start_of);
    const std::uint64_t first_row = view_.kind == ViewKind::PackedLower ? column : 0;
    return {.row = first_row + position - start_of(column), .column = column};
  }
  if (view_.kind == ViewKind::RowMajor) {
    return {.row = position / view_.pitch, .column = position % view_.pitch};
  }
  if (view_.kind == ViewKind::ColumnMajor) {
    return {.row = position % view_.pitch, .column = position / view_.pitch};
  }
  const std::uint64_t column = IndexReader(column_indices_)[position] - view_.base;
  if (view_.kind == ViewKind::Ell) {
    return {.row = position % view_.pitch, .column = column};
  }
  IndexReader starts(row_pointers_);
  const auto start_of = [&](std::uint64_t row) { return starts[row] - view_.base; };
  return {.row = line_holding(position, rows_, start_of), .column = column};
}

}  // namespace ptxstep
