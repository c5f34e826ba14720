#pragma once

#include <array>
#include <vector>

#include "replay/result/evidence.hpp"
#include "report/html/placed_runs.hpp"

// One pass over a buffer, which finds all that its map and histogram need.

namespace ptxstep::html {

/// What a map shows: how far b is from a, or how large b is where a is all zeros.
enum class MapKind : std::uint8_t { Differences, Values };

/// An element's level is 0 if both sides have the same bits, and higher the worse it is.
/// assets/map_data.js reads these too.
namespace levels {
/// A difference's level is one of these two bases plus the bit width of its distance in ULPs.
constexpr int tolerated = 1;
constexpr int beyond_tolerance = 128;
constexpr int width_if_not_finite = 65;
/// A finite value's level is `one` plus its binary exponent, clamped to stay below `infinity`.
constexpr int one = 128;
constexpr int infinity = 254;
constexpr int nan = 255;
}  // namespace levels

struct MapElement {
  MapPlace place;
  std::uint8_t level = 0;
  std::array<std::byte, 16> a{};
  std::array<std::byte, 16> b{};
};

/// Cuts a map into cells, whose sides are powers of two so that they nest in the page's zoom.
struct CellGrid {
  unsigned row_shift = 0;
  unsigned column_shift = 0;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;

  /// Makes the finest grid that has at most `max_cells` cells.
  CellGrid(const BoundView& view, std::uint64_t max_cells);
  std::uint64_t cell_of(const MapPlace& place) const {
    return (place.row >> row_shift) * columns + (place.column >> column_shift);
  }
};

struct MapCell {
  std::uint64_t count = 0;     ///< The number of its elements above level 0.
  std::uint64_t distance = 0;  ///< The worst element's distance, to break ties in level.
  MapElement worst;
};

struct Survey {
  std::array<std::uint64_t, 256> histogram{};  ///< By level, leaving out 0.
  std::vector<MapCell> cells;
  /// `severe` lists the first elements by index that are beyond the tolerance or not finite.
  /// `slight` lists the first of the other elements above level 0.
  std::vector<MapElement> severe;
  std::vector<MapElement> slight;
};

/// Reads only the pages that differ. Each list holds at most `max_listed` elements.
Survey survey_contents(const KeptContents& contents, MapKind kind, const CellGrid& grid,
                       std::size_t max_listed);

/// Reads the elements at `places`, which must be sorted by index.
std::vector<MapElement> read_map_elements(const KeptContents& contents, MapKind kind,
                                          const std::vector<MapPlace>& places);

/// Ties go to the lower index, so a map is the same on any number of cores.
bool is_worse(const MapCell& x, const MapCell& y);

}  // namespace ptxstep::html
