#pragma once

#include <functional>

#include "replay/views/bound_view.hpp"

namespace ptxstep::html {

/// Where an element is in its buffer, and on a map. A vector is one column, in the order of memory.
struct MapPlace {
  std::uint64_t index = 0;
  std::uint64_t row = 0;
  std::uint64_t column = 0;
};

/// Evenly spaced elements along a row or down a column.
struct PlacedRun {
  MapPlace first;
  MapPlace step;
  std::uint64_t count = 1;

  MapPlace at(std::uint64_t i) const {
    return {first.index + i * step.index, first.row + i * step.row, first.column + i * step.column};
  }
};

/// Visits the view's elements with indices in [first, end), rising. For a sparse view this reads
/// all its indices, however short the range.
void for_each_placed_run(const BoundView& view, std::uint64_t first, std::uint64_t end,
                         const std::function<void(const PlacedRun&)>& visit);

/// The elements in the rows and columns near `centre`, and none for a sparse view.
std::vector<MapPlace> places_around(const BoundView& view, const MapPlace& centre,
                                    std::uint64_t reach);

}  // namespace ptxstep::html
