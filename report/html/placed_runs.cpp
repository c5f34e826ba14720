#include "report/html/placed_runs.hpp"

#include <algorithm>
#include <cstdlib>

namespace ptxstep::html {
namespace {

std::uint64_t stride_in_memory(const View& view) {
  return static_cast<std::uint64_t>(std::abs(view.increment));
}

/// Counts the elements from `place` to the end of its stored row or column. Returns 0 in padding.
std::uint64_t rest_of_line(const BoundView& view, Coordinates place) {
  switch (view.view().kind) {
    case ViewKind::RowMajor:
      return view.columns() - std::min(place.column, view.columns());
    case ViewKind::PackedUpper:
      return place.column + 1 - place.row;
    default:
      return view.rows() - std::min(place.row, view.rows());
  }
}

void for_each_line(const BoundView& bound, std::uint64_t index, std::uint64_t end,
                   const std::function<void(const PlacedRun&)>& visit) {
  const View& view = bound.view();
  const MapPlace step = view.kind == ViewKind::RowMajor ? MapPlace{1, 0, 1} : MapPlace{1, 1, 0};
  while (index < end) {
    const Coordinates place = bound.locate(index);
    const std::uint64_t count = std::min(rest_of_line(bound, place), end - index);
    if (count != 0) {
      visit({{index, place.row, place.column}, step, count});
    }
    index +=
        count != 0 ? count : std::min(view.pitch - (index - view.offset) % view.pitch, end - index);
  }
}

}  // namespace

void for_each_placed_run(const BoundView& view, std::uint64_t first, std::uint64_t end,
                         const std::function<void(const PlacedRun&)>& visit) {
  const std::uint64_t offset = view.view().offset;
  first = std::max(first, offset);
  end = std::min(end, view.end_index());
  if (first >= end) {
    return;
  }
  if (view.view().is_sparse()) {
    view.for_each_stored_entry([&](const SparseEntry& entry) {
      if (entry.index >= first && entry.index < end) {
        visit({.first = {entry.index, entry.row, entry.column}, .step = {1, 0, 0}});
      }
    });
  } else if (view.view().is_vector()) {
    const std::uint64_t stride = stride_in_memory(view.view());
    const std::uint64_t row = divide_up(first - offset, stride);
    if (const std::uint64_t count = divide_up(end - offset, stride) - row; count != 0) {
      visit({{offset + row * stride, row, 0}, {stride, 1, 0}, count});
    }
  } else {
    for_each_line(view, first, end, visit);
  }
}

std::vector<MapPlace> places_around(const BoundView& view, const MapPlace& centre,
                                    std::uint64_t reach) {
  std::vector<MapPlace> places;
  if (view.view().is_sparse()) {
    return places;
  }
  // The page wraps a vector into lines, so it needs more of its rows.
  const bool is_vector = view.view().is_vector();
  const std::uint64_t row_reach = is_vector ? reach * reach / 2 : reach / 2;
  const std::uint64_t end_row = std::min(centre.row + row_reach + 1, view.rows());
  const std::uint64_t end_column = std::min(centre.column + reach + 1, view.columns());
  for (std::uint64_t row = centre.row - std::min(centre.row, row_reach); row < end_row; ++row) {
    for (auto column = centre.column - std::min(centre.column, reach); column < end_column;
         ++column) {
      if (is_vector) {
        places.push_back({view.view().offset + row * stride_in_memory(view.view()), row, 0});
      } else if (const auto index = view.index_of({row, column})) {
        places.push_back({*index, row, column});
      }
    }
  }
  return places;
}

}  // namespace ptxstep::html
