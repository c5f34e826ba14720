#include "harness/data/sparse_matrix.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

/// Returns `offset + lines * pitch`. Throws if that many elements exceed the limit on a buffer.
std::uint64_t checked_matrix_size(const View& view, std::uint64_t lines, std::uint64_t pitch) {
  const std::uint64_t maximum = max_array_bytes / size_of(view.type);
  std::uint64_t count = 0;
  if (__builtin_mul_overflow(lines, pitch, &count) || count > maximum ||
      view.offset > maximum - count) {
    throw InputError(
        "in this layout it is larger than the limit of {}; "
        R"("view": "{}[csr]" stores only its entries)",
        format_size(max_array_bytes), to_string(view.type));
  }
  return view.offset + count;
}

/// Where an entry of the matrix goes in a buffer.
struct EntryPlace {
  std::uint64_t index = 0;
  std::size_t entry = 0;
};

/// Returns `background` with each entry stored by `write(entry, out)`. Untouched pages are shared.
template <typename Write>
Blob scatter_entries(const Blob& background, std::size_t element_size,
                     std::vector<EntryPlace> placements, const Write& write) {
  std::ranges::sort(placements, {}, &EntryPlace::index);
  std::vector<Blob::Page> pages;
  for (auto next = placements.begin(); next != placements.end();) {
    const std::uint64_t page = next->index * element_size / page_size;
    Bytes bytes = background.read_page(page);
    for (; next != placements.end() && next->index * element_size / page_size == page; ++next) {
      write(next->entry,
            MutableByteSpan(bytes).subspan(next->index * element_size % page_size, element_size));
    }
    pages.push_back(make_page(page, bytes));
  }
  return background.with_pages(pages);
}

class MatrixStorage {
 public:
  MatrixStorage(const SparseMatrix& matrix, const View& view)
      : matrix_(matrix), view_(view), index_type_(view.index_type.value_or(ElementType::I32)) {}

  StoredMatrix dense() const {
    const bool by_columns = view_.kind == ViewKind::ColumnMajor;
    const std::uint64_t length = by_columns ? matrix_.rows : matrix_.columns;
    check_pitch(length);
    std::vector<EntryPlace> placements;
    placements.reserve(matrix_.places.size());
    for (const auto& [row, column] : matrix_.places) {
      placements.push_back({by_columns ? column * view_.pitch + row : row * view_.pitch + column,
                            placements.size()});
    }
    return {values_at(placements, by_columns ? matrix_.columns : matrix_.rows, view_.pitch)};
  }

  StoredMatrix packed() const {
    const std::uint64_t n = matrix_.rows;
    const bool is_upper = view_.kind == ViewKind::PackedUpper;
    std::vector<EntryPlace> placements;
    for (std::size_t entry = 0; entry < matrix_.places.size(); ++entry) {
      const std::uint64_t row = matrix_.places[entry].row;
      const std::uint64_t column = matrix_.places[entry].column;
      if (is_upper ? row <= column : row >= column) {
        placements.push_back(
            {row + (is_upper ? column * (column + 1) : column * (2 * n - column - 1)) / 2, entry});
      } else if (!matrix_.is_symmetric && decode_element(matrix_.type, value_of(entry)) != 0.0) {
        throw InputError("its entry in row {}, column {} lies outside the {} triangle", row + 1,
                         column + 1, is_upper ? "upper" : "lower");
      }
    }
    return {values_at(placements, 1, n * (n + 1) / 2)};
  }

  StoredMatrix csr() const {
    const std::size_t count = matrix_.places.size();
    check_index_fits(std::max<std::uint64_t>(count, matrix_.columns) + view_.base);
    ArrayBuilder row_pointers(index_type_);
    ArrayBuilder columns(index_type_);
    std::vector<EntryPlace> placements;
    for (std::uint64_t row = 0, entry = 0; row <= matrix_.rows; ++row) {
      encode_integer(index_type_, entry + view_.base, row_pointers.append());
      for (; entry < count && matrix_.places[entry].row == row; ++entry) {
        encode_integer(index_type_, matrix_.places[entry].column + view_.base, columns.append());
        placements.push_back({entry, entry});
      }
    }
    return {values_at(placements, 1, count), {row_pointers.finish(), columns.finish()}};
  }

  StoredMatrix ell() const {
    check_pitch(matrix_.rows);
    check_index_fits(matrix_.columns);
    if (view_.width < matrix_.width()) {
      throw InputError("width={} is below the {} entries of its fullest row", view_.width,
                       matrix_.width());
    }
    std::vector<EntryPlace> placements;
    for (std::uint64_t entry = 0, slot = 0; entry < matrix_.places.size(); ++entry) {
      const std::uint64_t row = matrix_.places[entry].row;
      slot = entry != 0 && matrix_.places[entry - 1].row == row ? slot + 1 : 0;
      placements.push_back({slot * view_.pitch + row, entry});
    }
    const Blob values = values_at(placements, view_.width, view_.pitch);
    const std::uint64_t count = view_.width * view_.pitch;
    Bytes empty_slot(size_of(index_type_));
    encode_integer(index_type_, view_.base - 1, empty_slot);
    const auto write_column = [&](std::size_t entry, MutableByteSpan out) {
      encode_integer(index_type_, matrix_.places[entry].column + view_.base, out);
    };
    const Blob columns = scatter_entries(repeat_element(empty_slot, count), size_of(index_type_),
                                         placements, write_column);
    return {values, {{index_type_, {count}, columns}}};
  }

 private:
  ByteSpan value_of(std::size_t entry) const {
    return ByteSpan(matrix_.values).subspan(entry * size_of(view_.type), size_of(view_.type));
  }

  Blob values_at(std::vector<EntryPlace> placements, std::uint64_t lines,
                 std::uint64_t pitch) const {
    const Blob zeros(checked_matrix_size(view_, lines, pitch) * size_of(view_.type));
    for (EntryPlace& placement : placements) {
      placement.index += view_.offset;
    }
    return scatter_entries(zeros, size_of(view_.type), std::move(placements),
                           [&](std::size_t entry, MutableByteSpan out) {
                             std::ranges::copy(value_of(entry), out.begin());
                           });
  }

  void check_pitch(std::uint64_t length) const {
    if (view_.pitch < length) {
      throw InputError("the view's lines are {} apart, but each has {}", view_.pitch,
                       counted(length, "element"));
    }
  }

  void check_index_fits(std::uint64_t greatest) const {
    if (greatest > greatest_integer(index_type_)) {
      throw InputError("its indices reach {}, which {} cannot hold; give the view index=i64",
                       greatest, to_string(index_type_));
    }
  }

  const SparseMatrix& matrix_;
  const View& view_;
  ElementType index_type_;
};

}  // namespace

std::uint64_t SparseMatrix::width() const {
  std::uint64_t maximum = 0;
  for (std::uint64_t entry = 0, in_row = 0; entry < places.size(); ++entry) {
    in_row = entry != 0 && places[entry - 1].row == places[entry].row ? in_row + 1 : 1;
    maximum = std::max(maximum, in_row);
  }
  return maximum;
}

StoredMatrix store_matrix(const SparseMatrix& matrix, const View& view) {
  if (view.type != matrix.type) {
    throw InputError("the type is {}, but the view's is {}", to_string(matrix.type),
                     to_string(view.type));
  }
  if (view.is_vector()) {
    const View by_rows{.type = view.type, .kind = ViewKind::RowMajor, .pitch = matrix.columns};
    return MatrixStorage(matrix, by_rows).dense();
  }
  if (view.rows != matrix.rows || view.columns != matrix.columns) {
    throw InputError("its matrix is {}x{}, but the view is {}x{}", matrix.rows, matrix.columns,
                     view.rows, view.columns);
  }
  const MatrixStorage storage(matrix, view);
  if (view.is_sparse()) {
    return view.kind == ViewKind::Csr ? storage.csr() : storage.ell();
  }
  return view.is_packed() ? storage.packed() : storage.dense();
}

}  // namespace ptxstep
