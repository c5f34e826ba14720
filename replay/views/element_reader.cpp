#include "replay/views/element_reader.hpp"

#include <algorithm>
#include <array>

namespace ptxstep {

ByteSpan ElementReader::at_index(std::uint64_t index) {
  const std::size_t size = size_of(view_.view().type);
  return reader_.page(index * size / page_size).subspan(index * size % page_size, size);
}

ByteSpan ElementReader::read_directly(Coordinates place) {
  static constexpr std::array<std::byte, 16> zero{};
  const auto index = view_.index_of(place);
  return index ? at_index(*index) : ByteSpan(zero).first(size_of(view_.view().type));
}

void ElementReader::load_band(std::uint64_t first_row, std::uint64_t rows) {
  const std::size_t size = size_of(view_.view().type);
  band_rows_ = 0;
  band_.resize(rows * view_.columns() * size);
  for (std::uint64_t column = 0; column < view_.columns(); ++column) {
    for (std::uint64_t row = 0; row < rows; ++row) {
      std::ranges::copy(read_directly({first_row + row, column}),
                        &band_[(row * view_.columns() + column) * size]);
    }
  }
  band_first_row_ = first_row;
  band_rows_ = rows;
}

ByteSpan ElementReader::at(Coordinates place) {
  constexpr std::uint64_t max_band_bytes = 32 * mib;
  const View& view = view_.view();
  const std::size_t size = size_of(view.type);
  const std::uint64_t rows_that_fit = max_band_bytes / size / view_.columns();
  if (view.is_vector() || view.kind == ViewKind::RowMajor || rows_that_fit < 2) {
    return read_directly(place);
  }
  if (place.row < band_first_row_ || place.row >= band_first_row_ + band_rows_) {
    load_band(place.row, std::min(rows_that_fit, view_.rows() - place.row));
  }
  const std::uint64_t position = (place.row - band_first_row_) * view_.columns() + place.column;
  return ByteSpan(band_).subspan(position * size, size);
}

}  // namespace ptxstep
